//! The last commands that this host ran in a task's sandbox. This is a stored format.
//!
//! `history.v1/<container name>` in the data directory has a line of JSON for each command's start,
//! and one for its end. When it is full it becomes `<container name>.old`. Each line is one write,
//! so any number of processes can add to it. It is kept outside the sandbox, which can therefore
//! not edit it, and no restore takes it back.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use staybox_protocol::{Command, Program};

use super::files::make_private;
use crate::model::identity::{Identity, random_suffix};

const FILE_BYTES: u64 = 512 << 10;
const COMMAND_BYTES: usize = 2000;

/// A command in a task's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PastCommand {
    /// Seconds since 1970.
    pub started_at: i64,
    /// Its script, or its arguments as a shell takes them, cut at 2,000 bytes.
    pub command: String,
    /// Who ran it, if not the image's user.
    pub user: Option<String>,
    /// How long it took. Absent while it runs, and if its client was killed.
    pub millis: Option<u64>,
    /// Its exit status. Absent too if it was abandoned, was lost, or became a job.
    pub exit_code: Option<i32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Start(String, PastCommand),
    End(String, u64, Option<i32>),
}

pub(crate) struct History(PathBuf);

/// A command whose end is noted when this is dropped.
pub(crate) struct Running {
    /// Not the open file: a host may run more commands at once than it has descriptors.
    path: PathBuf,
    id: String,
    began: Instant,
    pub exit_code: Option<i32>,
}

impl History {
    pub fn new(data_directory: &Path, identity: &Identity) -> Self {
        Self(data_directory.join("history.v1").join(identity.container_name()))
    }

    /// `None` if it cannot be noted, which is no reason not to run it.
    pub fn start(&self, command: &Command, user: Option<&str>) -> Option<Running> {
        let past = PastCommand {
            started_at: Timestamp::now().as_second(),
            command: text(&command.program),
            user: command.user.as_deref().or(user).map(str::to_owned),
            millis: None,
            exit_code: None,
        };
        let id = random_suffix();
        append(self.open().ok()?, &Line::Start(id.clone(), past)).ok()?;
        Some(Running { path: self.0.clone(), id, began: Instant::now(), exit_code: None })
    }

    /// From the oldest.
    pub fn read(&self) -> Vec<PastCommand> {
        let (mut all, mut places) = (Vec::new(), HashMap::new());
        let files = [self.older(), self.0.clone()].map(|path| fs::read(path).unwrap_or_default());
        let lines = files.iter().flat_map(|bytes| bytes.split(|byte| *byte == b'\n'));
        for line in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::Start(id, command) => {
                    places.insert(id, all.len());
                    all.push(command);
                }
                Line::End(id, millis, code) => {
                    if let Some(place) = places.remove(&id) {
                        (all[place].millis, all[place].exit_code) = (Some(millis), code);
                    }
                }
            }
        }
        all
    }

    pub fn forget(&self) {
        [self.older(), self.0.clone()].iter().for_each(|path| drop(fs::remove_file(path)));
    }

    fn open(&self) -> io::Result<File> {
        if fs::metadata(&self.0).is_ok_and(|it| it.len() >= FILE_BYTES) {
            let _ = fs::rename(&self.0, self.older());
        }
        let open = || File::options().append(true).create(true).mode(0o600).open(&self.0);
        open().or_else(|_| make_private(self.0.parent().unwrap_or(&self.0)).and_then(|()| open()))
    }

    fn older(&self) -> PathBuf {
        self.0.with_added_extension("old")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let millis = self.began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let end = Line::End(std::mem::take(&mut self.id), millis, self.exit_code);
        // One that was purged meanwhile is not made again.
        let _ = File::options().append(true).open(&self.path).and_then(|file| append(file, &end));
    }
}

/// The newline comes first, so that a line which a full disk cut short spoils no other.
fn append(mut file: File, line: &Line) -> io::Result<()> {
    let mut bytes = vec![b'\n'];
    serde_json::to_writer(&mut bytes, line)?;
    file.write_all(&bytes)
}

fn text(program: &Program) -> String {
    let start = |bytes: &[u8]| {
        String::from_utf8_lossy(&bytes[..bytes.len().min(COMMAND_BYTES)]).into_owned()
    };
    let mut text = match program {
        Program::Script(script) => start(script),
        Program::Argv(argv) => {
            let words: Vec<_> = argv.iter().take(COMMAND_BYTES).map(|word| start(word)).collect();
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
        }
        Program::Shell => "(a shell)".to_owned(),
    };
    text.truncate(text.floor_char_boundary(COMMAND_BYTES));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_commands_in_bounded_space() {
        let directory = tempfile::tempdir().unwrap();
        let history = History::new(directory.path(), &Identity::default());
        let long = Command::new(Program::Script("é".repeat(5000).into()));
        for code in 0..1000 {
            history.start(&long, None).unwrap().exit_code = Some(code);
        }
        let _running = history.start(&Command::new(Program::Argv(vec!["a b".into()])), Some("me"));

        let all = history.read();
        let [.., ended, running] = &all[..] else { panic!("{all:?}") };
        assert!((200..500).contains(&all.len()), "{}", all.len());
        assert_eq!((ended.command.len(), ended.exit_code), (COMMAND_BYTES, Some(999)));
        assert_eq!(
            (&*running.command, running.user.as_deref(), running.millis),
            ("'a b'", Some("me"), None)
        );
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_running_command_holds_no_descriptor_and_its_end_brings_back_nothing_that_was_purged() {
        let directory = tempfile::tempdir().unwrap();
        let history = History::new(directory.path(), &Identity::default());
        let running = history.start(&Command::new(Program::Shell), None).unwrap();
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let mut open = descriptors.filter_map(|it| fs::read_link(it.path()).ok());
        assert!(!open.any(|path| path == history.0));

        history.forget();
        drop(running);
        assert!(!history.0.exists());
    }
}
