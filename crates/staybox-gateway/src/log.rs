//! Where a sandbox has lately tried to go. Pure.

use std::collections::VecDeque;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

const MAX_RECORDS: usize = 256;
const MAX_REASON: usize = 300;
/// A report must fit in one message to a client. Each record costs its texts, and this much more.
const REPORT_BYTES: usize = 56 << 10;
const RECORD_BYTES: usize = 180;

/// What came of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It was carried.
    Allowed,
    /// The rules forbid it.
    Blocked,
    /// They allow it, but the server could not be reached.
    #[serde(other)]
    Failed,
}

/// The attempts that went to one place, and ended in one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// A name or an address.
    pub host: String,
    /// Absent for a lookup.
    pub port: Option<u16>,
    /// What came of them.
    pub outcome: Outcome,
    /// Why they were not carried.
    pub reason: Option<String>,
    /// A rule that would let them through.
    pub rule: Option<String>,
    /// How many there were.
    pub count: u64,
    /// When the last one was.
    pub last: SystemTime,
}

#[derive(Default)]
pub struct Log(VecDeque<Record>);

impl Log {
    pub fn add(&mut self, mut record: Record) {
        let is_plain = |it: &char| matches!(it, ' '..='~') && !"\"\\".contains(*it);
        record.reason =
            record.reason.map(|it| it.chars().filter(is_plain).take(MAX_REASON).collect());
        let is_alike = |it: &Record| {
            (&it.host, it.port, it.outcome) == (&record.host, record.port, record.outcome)
        };
        if let Some(earlier) = self.0.iter().position(is_alike).and_then(|at| self.0.remove(at)) {
            record.count += earlier.count;
        }
        self.0.push_front(record);
        self.0.truncate(MAX_RECORDS);
    }

    /// The newest first.
    pub fn since(&self, time: SystemTime) -> Vec<Record> {
        let mut bytes = 0;
        let fits = |it: &&Record| {
            let texts = it.reason.iter().chain(&it.rule).chain([&it.host]);
            bytes += RECORD_BYTES + texts.map(String::len).sum::<usize>();
            bytes <= REPORT_BYTES
        };
        self.0.iter().filter(|it| it.last >= time).take_while(fits).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn record(host: &str, second: u64) -> Record {
        let (reason, last) =
            (Some("\x1b".repeat(9) + host), UNIX_EPOCH + Duration::from_secs(second));
        let (host, outcome) = (host.to_owned(), Outcome::Blocked);
        Record { host, port: None, outcome, reason, rule: None, count: 1, last }
    }

    #[test]
    fn repeats_are_counted_and_a_flood_is_bounded() {
        let mut log = Log::default();
        [("a", 1), ("b", 2), ("a", 3)].into_iter().for_each(|(it, at)| log.add(record(it, at)));
        let recent = log.since(UNIX_EPOCH + Duration::from_secs(3));
        assert_eq!(recent, [Record { count: 2, reason: Some("a".into()), ..record("a", 3) }]);

        (0..1000).for_each(|number| log.add(record(&format!("{number:0253}"), 4)));
        assert_eq!(log.0.len(), MAX_RECORDS);
        assert_eq!(log.since(UNIX_EPOCH).len(), REPORT_BYTES / (RECORD_BYTES + 2 * 253));
    }
}
