//! The monitor that `build.rs` made.

pub(crate) static BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/monitor"));
/// A name for its file, which changes with the binary.
pub(crate) const NAME: &str = concat!("monitor-", env!("STAYBOX_MONITOR_ID"));
