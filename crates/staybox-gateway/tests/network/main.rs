//! A gateway between two network namespaces that each test makes. Neither has a way out.

#![cfg(target_os = "linux")]

mod direct;
mod proxied;
mod world;
