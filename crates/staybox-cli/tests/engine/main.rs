//! Every test that runs the `staybox` command or needs an engine. `scripts/test` sets engines up.
//!
//! - `campaign`: random work under random faults, on Docker, Podman and the embedded engine.
//! - `conformance`: what holds on every engine. It runs on each.
//! - `docker`: what needs Docker itself.
//! - `embedded`: what needs the embedded engine.
//! - `kubernetes`: what needs the cluster of `scripts/rigs/kubernetes`.
//! - `local`: what runs on Docker and on the embedded engine only.
//! - `machines`: what needs gVisor, SELinux, systemd or another architecture.
//! - `offline`: what needs no engine.

#[cfg(target_os = "linux")]
mod campaign;
mod conformance;
mod docker;
#[cfg(target_os = "linux")]
mod embedded;
mod kubernetes;
mod local;
mod machines;
mod offline;
mod support;
