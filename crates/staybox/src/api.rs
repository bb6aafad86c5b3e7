//! The public handles.

pub(crate) mod builder;
pub(crate) mod command;
pub(crate) mod files;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
pub(crate) mod jobs;
pub(crate) mod manager;
pub(crate) mod network;
pub(crate) mod port;
pub(crate) mod sandbox;
#[cfg(test)]
mod tests;
