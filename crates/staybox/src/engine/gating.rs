//! The ability to give a sandbox a gateway with rules.

#![cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a gateway"))]

use std::os::fd::OwnedFd;

use async_trait::async_trait;

use crate::base::error::Result;
use crate::model::container::Container;

/// A container whose spec has rules is cut off for certain, its guest may listen on any port, and a
/// process that outlives this one can hold a bridge to it.
#[async_trait]
pub(crate) trait Gating: Sync {
    /// Whether such a container's outward connections are redirected to its loopback.
    fn redirects(&self) -> bool;

    /// Fails if a bridge cannot be handed on from here. It contacts nothing.
    fn check_bridge(&self) -> Result<()> {
        Ok(())
    }

    /// As [`Engine::exec`](super::Engine::exec), but it gives the bare socket.
    async fn bare_exec(&self, container: &Container, argv: &[&str]) -> Result<BareExec>;
}

pub(crate) struct BareExec {
    pub socket: OwnedFd,
    /// Whether stdout comes in Docker's frames.
    pub is_framed: bool,
}
