//! Real sandboxes, with this machine's own shell as PID 1. They run as whoever runs the tests.

#![cfg(target_os = "linux")]

mod files;
mod fixture;
mod kills;
mod lifecycle;
mod limits;
mod mounts;
