//! What can be told of a spec before a container is made from it.

use hyper::StatusCode;
use serde_json::json;

use super::client::{Request, escape};
use super::{Docker, config, options};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::spec::{DEFAULT_NETWORK, HOST_IMAGE, NO_NETWORK, Spec};

/// What `network` can be besides a network's name. Some take an argument after a colon.
const NETWORK_MODES: [&str; 9] = [
    DEFAULT_NETWORK,
    NO_NETWORK,
    "default",
    "host",
    "container",
    "ns",
    "pasta",
    "private",
    "slirp4netns",
];

impl Docker {
    pub(super) async fn check_spec(&self, spec: &Spec) -> Result<()> {
        let facts = self.facts().await?;
        config::runtime(spec.runtime.as_deref(), facts)?;
        options::apply(spec, facts.podman, &mut json!({}))?;
        if spec.image == HOST_IMAGE {
            self.local_host_image().await?;
        }
        let mode = spec.network.split(':').next().unwrap_or_default();
        if !NETWORK_MODES.contains(&mode) && !self.has_network(&spec.network).await? {
            let message = format!("there is no network {}", printable(&spec.network));
            return Err(Error::new(ErrorKind::Engine, message)
                .with_hint("`docker network ls` lists the engine's networks"));
        }
        Ok(())
    }

    pub(super) async fn has_network(&self, name: &str) -> Result<bool> {
        let reply = self.client.call(Request::get(format!("/networks/{}", escape(name)))).await?;
        match reply.status {
            StatusCode::NOT_FOUND => Ok(false),
            _ if reply.is_ok() => Ok(true),
            _ => Err(reply.error(&format!("inspect the network {name}"))),
        }
    }
}
