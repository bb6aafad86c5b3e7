//! A module for each verb. Each looks at the engine, asks the rules, and acts.

pub(crate) mod background;
pub(crate) mod caller;
pub(crate) mod context;
pub(crate) mod create;
pub(crate) mod find;
pub(crate) mod fork;
pub(crate) mod gateway;
pub(crate) mod job_ids;
pub(crate) mod loss;
pub(crate) mod mounts;
pub(crate) mod open;
pub(crate) mod provision;
pub(crate) mod reap;
pub(crate) mod remove;
pub(crate) mod replace;
pub(crate) mod restore;
pub(crate) mod snapshot;
pub(crate) mod status;
pub(crate) mod stop;
pub(crate) mod update;

mod attach;
mod build;
mod capture;
mod complete;
mod fill;
mod image;
mod mount_points;
mod reconcile;
mod remember;
mod settle;
mod start;
mod target;
#[cfg(test)]
mod tests;
mod trial;
mod vault;
