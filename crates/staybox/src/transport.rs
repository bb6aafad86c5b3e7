//! Reaches a guest, and puts requests to it.

pub(crate) mod bridge;
pub(crate) mod call;
pub(crate) mod connection;
pub(crate) mod link;
