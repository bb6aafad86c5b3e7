//! What can be told of a spec before a container is made from it.

use serde_json::json;

use super::{Docker, config, machine, network, options, platform};
use crate::base::error::Result;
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
        platform::of(spec, facts)?;
        machine::check(spec, facts)?;
        if spec.image == HOST_IMAGE {
            self.local_host_image().await?;
        }
        let mode = spec.network.split(':').next().unwrap_or_default();
        if !NETWORK_MODES.contains(&mode) && !self.has_network(&spec.network).await? {
            return Err(network::missing(&spec.network));
        }
        Ok(())
    }
}
