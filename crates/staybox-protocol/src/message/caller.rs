//! What a caller brings to each of its requests.

use serde::{Deserialize, Serialize};

/// How the commands and file operations of one request are to be done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// Whether a command gets the variables of a login shell.
    pub login: bool,
    /// Present if the request's user stands for the caller.
    pub account: Option<HostAccount>,
}

/// What makes a user act as the caller does on the host, besides the ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostAccount {
    /// The login name, for a uid that has none in the sandbox.
    pub name: String,
    /// The permissions that new files do not get.
    pub umask: u32,
    /// The supplementary groups.
    pub groups: Vec<u32>,
}
