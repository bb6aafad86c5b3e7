//! What is known of a job.

use std::fmt;

use serde::Serialize;
use staybox_protocol::{JobInfo, JobPhase, MAX_JOB_TEXT};

use crate::api::command::Exit;

/// One job, as it was when it was looked at. Times are on the sandbox's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct JobStatus {
    /// Its number.
    pub id: u64,
    /// Its script or its arguments, cut to 1,024 bytes.
    pub command: String,
    /// Who runs it.
    pub user: String,
    /// Whether and how its main process has ended.
    pub state: JobState,
    /// Absent while it runs, and if it was interrupted.
    pub exit: Option<Exit>,
    /// Whether any of its processes is alive. Some may outlive the main one.
    pub has_processes: bool,
    /// When it started, in seconds since 1970.
    pub started_at: u64,
    /// When it ended. Absent while it runs, and if the sandbox crashed.
    pub finished_at: Option<u64>,
    /// The offset of the oldest byte that its log still has.
    pub log_start: u64,
    /// How many bytes it has written, which is the offset of the next.
    pub log_end: u64,
}

/// Whether and how a job's main process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobState {
    /// It has not.
    Running,
    /// By itself, or at its timeout.
    Exited,
    /// By [`Job::kill`](crate::Job::kill).
    Killed,
    /// With the sandbox, which was stopped or crashed.
    Interrupted,
}

impl JobStatus {
    /// `None` if no honest guest would say this.
    pub(super) fn from_guest(info: JobInfo) -> Option<Self> {
        let (state, exit) = match info.phase {
            JobPhase::Running => (JobState::Running, None),
            JobPhase::Exited(exit) => (JobState::Exited, Some(exit)),
            JobPhase::Killed(exit) => (JobState::Killed, Some(exit)),
            JobPhase::Interrupted => (JobState::Interrupted, None),
        };
        let is_sound = info.command.len().max(info.user.len()) <= MAX_JOB_TEXT
            && info.log_start <= info.log_end;
        is_sound.then(|| Self {
            id: info.id,
            command: info.command,
            user: info.user,
            state,
            exit: exit.map(Exit::from_guest),
            has_processes: info.has_processes,
            started_at: info.started_at,
            finished_at: info.finished_at,
            log_start: info.log_start,
            log_end: info.log_end,
        })
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Exited => "exited",
            Self::Killed => "killed",
            Self::Interrupted => "interrupted",
        })
    }
}
