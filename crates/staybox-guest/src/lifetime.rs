//! When the guest exits, how, and what it keeps for its next start.

pub mod hosts;
pub mod shutdown;
pub mod sleep;
