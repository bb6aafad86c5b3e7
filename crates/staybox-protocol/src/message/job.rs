//! Background jobs.

use serde::{Deserialize, Serialize};

use super::command::{Command, Exit, TerminalSize};

/// The most bytes of a job's [`command`](JobInfo::command), and of its [`user`](JobInfo::user).
pub const MAX_JOB_TEXT: usize = 1024;

/// What can be asked about jobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobRequest {
    /// Starts one, with stderr merged into stdout. Answered by [`JobReply::Status`].
    Start {
        /// What to run.
        command: Command,
        /// Its whole stdin. Without it, a command that has a stdin awaits [`JobAction::Write`].
        input: Option<Vec<u8>>,
    },
    /// Answered by a [`JobReply::Status`] for each job, oldest first, then `Done`.
    List,
    /// Acts on the job with this id. The last answer is [`JobReply::Status`].
    Act(u64, JobAction),
    /// As [`Start`](Self::Start), but its id is above those of the task's earlier containers.
    /// Since version 2.
    StartAfter {
        /// The highest id that the host knows to have been used.
        last_id: u64,
        /// What to run.
        command: Command,
        /// Its whole stdin.
        input: Option<Vec<u8>>,
    },
}

/// What can be done with one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobAction {
    /// Nothing.
    Status,
    /// Waits for its main process to end.
    Wait,
    /// Kills its whole process tree, and waits until that is gone.
    Kill,
    /// Sends its log as data, with a [`JobReply::Offset`] first and after each gap.
    Read(LogRange),
    /// Writes the host's data to its stdin, which stays open after the end of that data.
    Write,
    /// Ends its stdin.
    CloseInput,
    /// Answered first by [`JobReply::Input`]. Since version 2, as are those that follow.
    Input,
    /// Resizes its terminal, if it has one.
    Resize(TerminalSize),
    /// Waits until something listens on this TCP port, and then answers [`JobReply::Listening`]
    /// first; or until the job has no process left.
    WaitForPort(u16),
}

/// How a command in the foreground is to go on as a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detach {
    /// As in [`JobRequest::StartAfter`].
    pub last_id: u64,
    /// Whether its timeout still applies.
    pub keeps_timeout: bool,
}

/// A part of a log. It begins at the latest of the places that its fields allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogRange {
    /// Not before this offset.
    pub offset: u64,
    /// No more than this many of the last lines.
    pub last_lines: Option<u64>,
    /// No more than this many of the last bytes.
    pub last_bytes: Option<u64>,
    /// It ends after this many bytes.
    pub limit: Option<u64>,
    /// Whether it ends with the job, and not with what has been written so far.
    pub follow: bool,
}

/// What is answered about jobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobReply {
    /// A job as it is now.
    Status(JobInfo),
    /// Where in the log the data that follows belongs.
    Offset {
        /// The offset of its first byte.
        offset: u64,
        /// How many bytes before it were asked for, and are no longer kept.
        dropped: u64,
    },
    /// How the job takes input.
    Input {
        /// Whether its stdin can be written to.
        is_open: bool,
        /// Whether it runs on a terminal.
        is_terminal: bool,
        /// Where its log ended when the latest [`JobAction::Write`] began.
        offset: u64,
    },
    /// Something listens on the port.
    Listening,
    /// The command cannot become a job, and goes on in the foreground.
    NotDetached,
}

/// One job. The guest also stores it in this form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobInfo {
    /// Never used twice in one container.
    pub id: u64,
    /// The beginning of its script or its arguments.
    pub command: String,
    /// Who runs it.
    pub user: String,
    /// Whether and how its main process has ended.
    pub phase: JobPhase,
    /// Whether any of its processes is alive.
    pub has_processes: bool,
    /// In seconds since 1970.
    pub started_at: u64,
    /// The same. Absent while it runs, and if the sandbox crashed.
    pub finished_at: Option<u64>,
    /// The offset of the oldest byte that its log still has.
    pub log_start: u64,
    /// How many bytes it has written.
    pub log_end: u64,
}

/// Whether and how a job's main process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobPhase {
    /// It has not.
    Running,
    /// By itself, or at its timeout.
    Exited(Exit),
    /// By [`JobAction::Kill`].
    Killed(Exit),
    /// With the sandbox, which stopped or crashed.
    Interrupted,
}
