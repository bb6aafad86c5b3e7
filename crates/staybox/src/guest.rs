//! The guest binary that `build.rs` made.

pub(crate) static BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

/// Sixteen hex digits that change with the binary.
pub(crate) const ID: &str = env!("STAYBOX_GUEST_ID");
