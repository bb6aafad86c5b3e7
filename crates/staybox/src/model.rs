//! Plain data, with no I/O.

pub(crate) mod container;
pub(crate) mod definition;
pub(crate) mod foreign;
pub(crate) mod identity;
pub(crate) mod image;
pub(crate) mod instance;
pub(crate) mod labels;
pub(crate) mod platform;
pub(crate) mod recipe;
pub(crate) mod snapshot;
pub(crate) mod spec;
