//! Every decision of the lifecycle, as a pure function.

pub(crate) mod drift;
pub(crate) mod open;
pub(crate) mod reap;
pub(crate) mod recipe;
