//! What a client can ask for. A service sends its own replies, except for a failure.

pub mod files;
pub mod freeze;
pub mod gateway;
pub mod jobs;
pub mod port;
pub mod run;
pub mod status;
pub mod sudo;
