//! The file work of snapshots. It runs where a sandbox's files can be had with their owners: in
//! the embedded engine's monitor, or in a guest that has a container to itself.
//!
//! A workspace is saved in a vault, as a list of its entries and the contents that are new. The
//! embedded engine's system is saved as layers of an overlay.
//!
//! A sandbox's tree is hostile, and may change while it is read. No symlink in it is followed.

mod message;
#[cfg(target_os = "linux")]
mod worker;

pub use message::{Change, Event, Job, LayerJob, MAX_FRAME_BYTES, decode, frame};
#[cfg(target_os = "linux")]
pub use worker::{serve, serve_with_layers};

/// The first argument of a guest that does [`Job`]s from its stdin.
pub const COMMAND: &str = "vault";
/// The first argument of a guest that only keeps its container running for an exec of [`COMMAND`].
pub const HOST_COMMAND: &str = "vault-host";
