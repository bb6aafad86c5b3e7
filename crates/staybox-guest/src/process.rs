//! Process trees.
//!
//! Each tree grows under a helper: a fork of the guest that is a subreaper, so that no descendant
//! can leave it, by `setsid` or by outliving its parent. A helper whose tree is empty is used again.

mod census;
mod helper;
mod kill;
mod orphan;
mod plan;
mod pool;
mod tree;

pub use census::Census;
pub use plan::Plan;
pub use pool::Helpers;
pub use tree::ProcessTree;
