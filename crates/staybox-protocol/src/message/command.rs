//! Commands, and how they end.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A command to run, in the foreground or as a job.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// What to run.
    pub program: Program,
    /// Who runs it, as `NAME|UID[:GROUP|GID]`. The sandbox's user if absent.
    pub user: Option<String>,
    /// Where it starts, relative to the workspace. If absent, the session's directory or the
    /// workspace.
    pub directory: Option<Vec<u8>>,
    /// Variables over the image's. They may be secrets, and are never stored.
    pub env: Vec<(Vec<u8>, Vec<u8>)>,
    /// After this long the whole tree is killed.
    pub timeout_millis: Option<u64>,
    /// Whether the host sends stdin. If not, it is `/dev/null`.
    pub stdin: bool,
    /// Whether stderr goes to stdout's pipe, which keeps the order between them.
    pub merge_stderr: bool,
    /// Runs it on a terminal of this size.
    pub terminal: Option<TerminalSize>,
    /// The shell session whose state it starts from, and leaves behind.
    pub session: Option<Session>,
}

/// A shell session. Each user has their own of each name.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// Any text.
    pub name: String,
    /// Where it begins if it is new, if not in the workspace.
    pub first_directory: Option<Vec<u8>>,
}

impl Command {
    /// This program, with no options.
    pub fn new(program: Program) -> Self {
        Self {
            program,
            user: None,
            directory: None,
            env: Vec::new(),
            timeout_millis: None,
            stdin: false,
            merge_stderr: false,
            terminal: None,
            session: None,
        }
    }
}

// By hand, so that no log can hold a secret.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("user", &self.user).finish_non_exhaustive()
    }
}

/// What a [`Command`] runs.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Program {
    /// Exact arguments; the first is looked up in `PATH`.
    Argv(Vec<Vec<u8>>),
    /// A script for bash, or for sh where there is no bash.
    Script(Vec<u8>),
    /// Bash or sh, reading its commands from stdin.
    Shell,
}

/// The size of a terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    /// The height.
    pub rows: u16,
    /// The width.
    pub columns: u16,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// As a shell reports it: 128+N for signal N, 126 or 127 if it could not be launched (the
    /// reason is on stderr), and 124 after a timeout.
    pub code: i32,
    /// The signal that ended its main process.
    pub signal: Option<i32>,
    /// Whether its timeout killed it.
    pub timed_out: bool,
    /// Whether it failed while the kernel killed a process for lack of memory.
    pub out_of_memory: bool,
}
