//! The monitor of the embedded engine: one small process for each running sandbox.
//!
//! ```text
//! client ── launcher ── monitor ── guest ── commands
//!           (exits)     │          └ pid, mount, network, IPC, UTS and cgroup namespaces
//!                       └ the user namespace, and an outer pid namespace
//! ```
//!
//! The monitor is PID 1 of the outer pid namespace, so the kernel ends the sandbox with it,
//! whatever the sandbox has done. No process enters a sandbox after the guest.
//!
//! `api` is what a client needs. The security boundary is `userns` and `sandbox`.

#![cfg(target_os = "linux")]

pub mod api;
#[cfg(feature = "program")]
mod program;

#[cfg(feature = "program")]
pub use program::main;
