//! What the guest and its helpers say to each other.

use std::ffi::CString;
use std::io;

use serde::{Deserialize, Serialize};
use staybox_protocol::{Failure, FailureKind, encode_padded};

use crate::sys::failure::failure;
use crate::sys::users::User;

/// Exactly what to execute.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The files to try, in order.
    pub paths: Vec<CString>,
    pub args: Vec<CString>,
    pub env: Vec<CString>,
    pub directory: CString,
    /// Whether it enters the directory before it becomes the user, who may not be allowed to.
    pub inherits_directory: bool,
    pub user: User,
    /// Whether its stdout is to be its controlling terminal.
    pub terminal: bool,
}

/// What a helper tells the guest. Each is padded to [`Report::SIZE`] bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Report {
    /// From the main process itself, before it can do anything to the helper.
    Forked {
        pid: i32,
    },
    Started,
    /// With this error number. The helper is free again.
    Failed(Step, i32),
    /// The main process ended with this wait status.
    Exited {
        status: i32,
        was_last: bool,
    },
    /// So has the last of those that outlived it.
    Emptied,
}

impl Report {
    pub const SIZE: usize = 16;

    /// It does not allocate.
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        encode_padded(&self)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Fork,
    Prepare,
    User,
    Directory,
    Execute,
}

impl Step {
    pub fn failure(self, plan: &Plan, error: io::Error) -> Failure {
        let directory = plan.directory.to_string_lossy();
        match self {
            Self::Fork if error.kind() == io::ErrorKind::WouldBlock => Failure::new(
                FailureKind::Busy,
                "cannot start the command: the sandbox is at its limit of processes",
            ),
            Self::User => failure(format_args!("cannot become the user {}", plan.user.name), error),
            Self::Directory => failure(format_args!("cannot start in {directory}"), error),
            _ => failure("cannot start the command", error),
        }
    }
}
