//! A gateway for a sandbox of the embedded engine.

use async_trait::async_trait;

use super::{Embedded, failure};
use crate::base::error::Result;
use crate::engine::gating::{BareExec, Gating};
use crate::model::container::Container;

#[async_trait]
impl Gating for Embedded {
    fn redirects(&self) -> bool {
        true
    }

    async fn bare_exec(&self, container: &Container, _: &[&str]) -> Result<BareExec> {
        let socket = self.work_on(container, |it, id| Ok(it.directory(id).connect())).await?;
        let action = format!("reach into {}", container.name);
        let socket = socket.map_err(|cause| failure::of_monitor(&action, cause))?;
        Ok(BareExec { socket: socket.into(), is_framed: false })
    }
}
