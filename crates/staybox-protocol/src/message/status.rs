//! What an observer can see.

use serde::{Deserialize, Serialize};

/// When a guest with no clients exits. Zero turns a rule off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdlePolicy {
    /// After this long with no client and no process.
    pub lifetime_seconds: u64,
    /// After this long with no client, whatever is running.
    pub max_unattended_seconds: u64,
}

/// What keeps a sandbox awake.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Connections that use it. Observers are not counted.
    pub clients: u32,
    /// Commands in the foreground.
    pub commands: u32,
    /// Running jobs.
    pub jobs: u32,
    /// Processes, other than the guest and its helpers.
    pub processes: u32,
    /// The names of the oldest few of them.
    pub process_names: Vec<String>,
    /// Seconds since it last had a client. Zero while it has one.
    pub unattended_seconds: u64,
    /// Seconds since it last had a client or a process. Zero while it has one.
    pub idle_seconds: u64,
    /// The policy in force.
    pub policy: IdlePolicy,
}

/// One process in a sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessInfo {
    /// Its id in the sandbox.
    pub pid: u32,
    /// Its parent's id; 1 where the parent is a helper of the guest's.
    pub parent: u32,
    /// Its user's name, or number.
    pub user: String,
    /// Seconds since it started.
    pub age_seconds: u64,
    /// Processor time used.
    pub cpu_millis: u64,
    /// Resident memory.
    pub memory_bytes: u64,
    /// Its arguments, joined by spaces and cut at 4 KiB.
    pub command: String,
}
