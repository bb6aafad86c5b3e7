//! When the guest exits, and how.

pub mod shutdown;
pub mod sleep;
