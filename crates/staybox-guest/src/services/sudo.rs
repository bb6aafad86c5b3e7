//! A `sudo` that asks the guest, so that the sandbox keeps `no-new-privileges` and needs no setuid
//! program.
//!
//! The client is this same program. It sends the guest a command and its own descriptors, passes
//! signals on, and ends as the command does. The command has a process tree of its own, which is
//! killed when the client's socket closes. So whatever kills the caller's tree kills that one too.

mod client;
mod install;
mod message;
mod options;
mod order;
mod serve;
mod terminal;

pub use client::main;
pub use install::install;
pub use serve::listen;

/// The name, or the first argument, that makes this program the client.
pub const NAME: &str = "sudo";
