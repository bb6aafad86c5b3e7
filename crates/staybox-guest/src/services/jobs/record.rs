//! What is stored of a job.
//!
//! Each has one file: a version byte and the record, then the log. The record is rewritten in
//! place, within the first page, which a crash cannot tear and a full disk does not prevent.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use staybox_protocol::{JobInfo, JobPhase, MAX_JOB_TEXT, Program, decode, encode};

use super::log::{self, Log};
use crate::command::Launch;
use crate::sys::regular;

const VERSION: u8 = 1;
/// The log's first bytes are set aside too, so that the last words fit even on a full disk.
const RESERVED: usize = 2 * log::BEGINNING as usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: u64,
    command: String,
    user: String,
    pub phase: JobPhase,
    pub started_at: u64,
    pub finished_at: Option<u64>,
    pub log: Log,
    /// No process outlives the guest.
    #[serde(skip)]
    pub has_processes: bool,
}

impl Record {
    /// Of a command that is about to start.
    pub fn of(launch: &Launch) -> Self {
        Self::new(&launch.command.program, &launch.user.name, now())
    }

    fn new(program: &Program, user: &str, now: u64) -> Self {
        Self {
            id: 0,
            command: shortened(&command_line(program)),
            user: shortened(user),
            phase: JobPhase::Running,
            started_at: now,
            finished_at: None,
            log: Log::default(),
            has_processes: true,
        }
    }

    /// As an earlier guest left it. `None` if it is damaged, or of another version.
    pub fn load(path: &Path) -> Option<Self> {
        let mut page = [0; log::BEGINNING as usize];
        regular::open(path).ok()?.read_exact_at(&mut page, 0).ok()?;
        let mut record: Self = decode(page.strip_prefix(&[VERSION])?).ok()?;
        if record.phase == JobPhase::Running {
            record.phase = JobPhase::Interrupted;
        }
        record.log.is_sound().then_some(record)
    }

    pub fn initialize(&self, file: &File) -> io::Result<()> {
        file.write_all_at(&[0; RESERVED], 0)?;
        self.save(file)
    }

    pub fn save(&self, file: &File) -> io::Result<()> {
        file.write_all_at(&[&[VERSION], encode(self).as_slice()].concat(), 0)
    }

    pub fn append(&mut self, file: &File, bytes: &[u8]) {
        // After a crash, the record must not vouch for bytes that have been overwritten.
        if self.log.make_room(bytes.len() as u64) {
            let _ = self.save(file);
        }
        self.log.append(file, bytes);
    }

    pub fn info(&self) -> JobInfo {
        JobInfo {
            id: self.id,
            command: self.command.clone(),
            user: self.user.clone(),
            phase: self.phase,
            has_processes: self.has_processes,
            started_at: self.started_at,
            finished_at: self.finished_at,
            log_start: self.log.start(),
            log_end: self.log.end(),
        }
    }
}

/// In seconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn command_line(program: &Program) -> String {
    let word = |argument: &Vec<u8>| {
        let text = String::from_utf8_lossy(argument);
        let is_plain = |it: char| it.is_alphanumeric() || "%+,-./:=@_".contains(it);
        if !text.is_empty() && text.chars().all(is_plain) {
            text.into_owned()
        } else {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
    };
    match program {
        Program::Argv(arguments) => arguments.iter().map(word).collect::<Vec<_>>().join(" "),
        Program::Script(script) => String::from_utf8_lossy(script).into_owned(),
        Program::Shell => "(interactive shell)".to_owned(),
    }
}

fn shortened(text: &str) -> String {
    if text.len() <= MAX_JOB_TEXT {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(MAX_JOB_TEXT - '…'.len_utf8())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_job_keeps_its_bytes_and_is_found_interrupted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut record = Record { id: 7, ..Record::new(&Program::Script(b"ls".into()), "u", 9) };
        record.initialize(file.as_file()).unwrap();
        record.append(file.as_file(), b"abc");
        record.save(file.as_file()).unwrap();
        let stored = std::fs::read(file.path()).unwrap();
        assert!(stored.starts_with(b"\x01\x07\x02ls\x01u\0\x09\0\0\0\0\x03\0"));
        assert!(stored[4096..].starts_with(b"abc\0"));

        let found = Record { phase: JobPhase::Interrupted, has_processes: false, ..record };
        assert_eq!(Record::load(file.path()), Some(found));
        file.as_file().write_all_at(&[VERSION + 1], 0).unwrap();
        assert_eq!(Record::load(file.path()), None);
    }

    #[test]
    fn a_command_line_is_quoted_and_cut() {
        let argv = Program::Argv(["echo", "it's", "", "a/b"].map(Vec::from).into());
        assert_eq!(command_line(&argv), r"echo 'it'\''s' '' a/b");
        assert_eq!(shortened(&"é".repeat(9999)), "é".repeat(510) + "…");
    }
}
