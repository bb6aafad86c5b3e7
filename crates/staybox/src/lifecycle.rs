//! A module for each verb. Each looks at the engine, asks the rules, and acts.

pub(crate) mod background;
pub(crate) mod context;
pub(crate) mod create;
pub(crate) mod find;
pub(crate) mod loss;
pub(crate) mod open;
pub(crate) mod reap;
pub(crate) mod remove;
pub(crate) mod replace;
pub(crate) mod status;
pub(crate) mod stop;

mod attach;
mod mount_points;
mod mounts;
mod reconcile;
mod remember;
mod start;
mod target;
#[cfg(test)]
mod tests;
mod trial;
