//! What the client and the guest say to each other. They are always the same build.
//!
//! The client sends an [`Order`] with its three descriptors, and then a byte for each signal.

use serde::{Deserialize, Serialize};
use staybox_protocol::encode;

/// Whoever may write to it may become root.
pub const SOCKET: &str = "/dev/staybox-sudo.sock";
/// More than the kernel lets a program be given.
pub const LARGEST_ORDER: usize = 8 << 20;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// As `NAME|UID[:GROUP|GID]`.
    pub user: String,
    pub args: Vec<Vec<u8>>,
    /// Over those that the user's commands have anyway.
    pub env: Vec<(Vec<u8>, Vec<u8>)>,
    pub directory: Directory,
    pub umask: u32,
    /// Whether its stdout is a new terminal, which is to be its controlling one.
    pub terminal: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Directory {
    /// The caller's, whether or not the user could enter it.
    Inherited(Vec<u8>),
    Chosen(Vec<u8>),
    Home,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Failed(String),
    /// With this wait status. If processes are left, the guest hangs up after the last of them.
    Exited {
        status: i32,
        was_last: bool,
    },
}

/// A message, behind its length.
pub fn framed(message: &impl Serialize) -> Vec<u8> {
    let body = encode(message);
    [&body.len().to_ne_bytes(), body.as_slice()].concat()
}
