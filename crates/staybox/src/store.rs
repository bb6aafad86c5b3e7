//! What is kept on the host.

pub(crate) mod state_directory;
