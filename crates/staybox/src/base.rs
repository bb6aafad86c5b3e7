//! What every layer uses: errors, notices and waiting.

pub(crate) mod error;
pub(crate) mod fork_safety;
pub(crate) mod guest_binary;
#[cfg(target_os = "linux")]
pub(crate) mod monitor_binary;
pub(crate) mod notice;
pub(crate) mod progress;
pub(crate) mod rare;
pub(crate) mod wait;
