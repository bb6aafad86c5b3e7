//! Clients: how they come in, and which service answers each request.

pub mod adopted;
pub mod bridge;
mod connection;
mod guest;
mod link;
mod probe;
pub mod serve;
mod start;
pub mod worker_host;
