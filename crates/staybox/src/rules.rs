//! Every decision of the lifecycle, as a pure function.

pub(crate) mod drift;
mod here;
pub(crate) mod mounts;
pub(crate) mod open;
pub(crate) mod project;
pub(crate) mod reap;
pub(crate) mod recipe;
pub(crate) mod snapshots;
