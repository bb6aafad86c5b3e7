//! System calls, `/proc` and the image's files. Nothing here knows of commands or clients.

pub mod arguments;
pub mod daemon;
pub mod descriptors;
pub mod failure;
pub mod host_names;
pub mod memory;
pub mod mounts;
pub mod procfs;
pub mod regular;
pub mod signals;
pub mod socket;
pub mod storage;
pub mod tcp;
pub mod users;
