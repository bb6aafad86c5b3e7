//! Looks for a pattern in output that comes piece by piece, in bounded memory.

use regex::bytes::{Regex, RegexBuilder};

use super::logs::LogChunk;
use crate::base::error::{Error, ErrorKind, Result};

/// How much of the output before a match is kept.
const KEPT: usize = 1 << 20;
/// A longer match is found only if it comes in one piece.
const LONGEST_MATCH: usize = 64 << 10;

pub(super) struct Search {
    pattern: Regex,
    /// What has been searched.
    seen: LogChunk,
}

impl Search {
    pub fn new(pattern: &str) -> Result<Self> {
        // A terminal ends its lines with CRLF.
        let pattern = RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        let pattern = pattern.map_err(|cause| {
            // The lines before the last repeat the pattern, and point into it.
            let report = cause.to_string();
            let reason = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::new(ErrorKind::InvalidInput, "the text to wait for is no regular expression")
                .caused_by(reason)
                .with_hint(r"put a backslash before punctuation, as in `\(Pdb\)`")
        })?;
        Ok(Self { pattern, seen: LogChunk { offset: 0, bytes: Vec::new(), dropped: 0 } })
    }

    pub fn start_at(&mut self, offset: u64) {
        self.seen.offset = offset;
    }

    pub fn next_offset(&self) -> u64 {
        self.seen.offset.saturating_add(self.seen.bytes.len() as u64)
    }

    /// Says whether the pattern is found. What follows the line in which it ends is then left out.
    pub fn feed(&mut self, chunk: LogChunk) -> bool {
        if chunk.dropped > 0 {
            self.forget(self.seen.bytes.len());
            self.seen.offset = chunk.offset;
            self.seen.dropped = self.seen.dropped.saturating_add(chunk.dropped);
        } else if self.seen.bytes.len() > 2 * KEPT {
            self.forget(self.seen.bytes.len() - KEPT);
        }
        let bytes = &mut self.seen.bytes;
        let from = bytes.len().saturating_sub(LONGEST_MATCH);
        bytes.extend(chunk.bytes);
        // After a last newline there is no line yet, not even an empty one.
        let is_past_the_end = |at| at == bytes.len() && bytes.ends_with(b"\n");
        let found = self.pattern.find_at(bytes, from).filter(|it| !is_past_the_end(it.start()));
        let Some(found) = found else { return false };
        let last = found.end().saturating_sub(1).max(found.start());
        if let Some(newline) = bytes[last..].iter().position(|&byte| byte == b'\n') {
            bytes.truncate(last + newline + 1);
        }
        true
    }

    pub fn finish(mut self) -> LogChunk {
        self.forget(self.seen.bytes.len().saturating_sub(KEPT));
        self.seen
    }

    fn forget(&mut self, oldest: usize) {
        self.seen.bytes.drain(..oldest);
        self.seen.offset = self.seen.offset.saturating_add(oldest as u64);
        self.seen.dropped = self.seen.dropped.saturating_add(oldest as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is returned if the pattern is found in these pieces.
    fn search<'a>(pattern: &str, pieces: impl IntoIterator<Item = &'a [u8]>) -> Option<LogChunk> {
        let mut search = Search::new(pattern).unwrap();
        let is_found = pieces.into_iter().any(|bytes| {
            search.feed(LogChunk { offset: search.next_offset(), bytes: bytes.into(), dropped: 0 })
        });
        is_found.then(|| search.finish())
    }

    #[test]
    fn a_match_is_found_however_the_output_is_split() {
        let output = b"\xff\r\ncaf\xc3\xa9 ready\r\nlater\r\n";
        for size in 1..=output.len() {
            let found = search(r"^café \w+\r\n", output.chunks(size)).unwrap();
            assert_eq!(found.bytes, b"\xff\r\ncaf\xc3\xa9 ready\r\n");
        }
    }

    #[test]
    fn the_output_ends_with_the_line_of_the_match() {
        let up_to = |pattern| search(pattern, [&b"one\r\ntwo\n> "[..]]).map(|it| it.bytes.len());
        assert_eq!(
            ["on", "one$", r"two\n", "> $", "^$"].map(up_to),
            [Some(5), Some(5), Some(9), Some(11), None]
        );
        assert_eq!(search("^$", [&b"one\n"[..]]), None);
    }

    #[test]
    fn a_flood_is_counted_and_not_kept() {
        let flood = vec![b'x'; KEPT];
        let found = search("end", [&flood[..]; 5].into_iter().chain([&b"end"[..]])).unwrap();
        let dropped = 4 * KEPT as u64 + 3;
        assert_eq!((found.offset, found.dropped, found.bytes.len()), (dropped, dropped, KEPT));
    }

    #[test]
    fn a_match_does_not_span_a_gap() {
        let mut search = Search::new("ab").unwrap();
        assert!(!search.feed(LogChunk { offset: 0, bytes: b"a".into(), dropped: 0 }));
        assert!(!search.feed(LogChunk { offset: 9, bytes: b"b".into(), dropped: 8 }));
        assert_eq!(search.finish(), LogChunk { offset: 9, bytes: b"b".into(), dropped: 9 });
    }

    #[test]
    fn a_bad_pattern_is_explained_in_one_line() {
        let error = Search::new("(Pdb").err().unwrap();
        assert!(format!("{error:#}").contains("\n  caused by: unclosed group\nhint: "));
    }
}
