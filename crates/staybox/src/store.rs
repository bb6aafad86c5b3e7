//! What is kept on the host.

pub(crate) mod data_directory;
mod files;
#[cfg(target_os = "linux")]
pub(crate) mod gateway;
pub(crate) mod history;
pub(crate) mod job_ids;
pub(crate) mod locks;
pub(crate) mod provisioned;
pub(crate) mod state_directory;
