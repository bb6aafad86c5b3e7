//! The engine's named networks.

use hyper::StatusCode;
use serde_json::json;

use super::Docker;
use super::client::{Request, escape};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::container::Container;

pub(super) fn missing(name: &str) -> Error {
    Error::new(ErrorKind::Engine, format!("there is no network {}", printable(name)))
        .with_hint("`docker network ls` lists the engine's networks")
}

impl Docker {
    pub(super) async fn has_network(&self, name: &str) -> Result<bool> {
        let reply = self.client.call(Request::get(format!("/networks/{}", escape(name)))).await?;
        match reply.status {
            StatusCode::NOT_FOUND => Ok(false),
            _ if reply.is_ok() => Ok(true),
            _ => Err(reply.error(&format!("inspect the network {name}"))),
        }
    }

    /// A container is tied to its network's id, which changes if the network is made again. This
    /// ties it to the one that has the name now, and returns whether it did.
    pub(super) async fn rejoin_network(&self, container: &Container) -> Result<bool> {
        let Some(name) = container.details.as_ref().map(|details| &details.network) else {
            return Ok(false);
        };
        if !self.has_network(name).await? {
            return Err(missing(name));
        }
        let request = |verb| {
            Request::post(format!("/networks/{}/{verb}", escape(name)))
                .json(&json!({ "Container": container.id, "Force": true }))
        };
        // It fails if an earlier attempt was killed half-way, so only the second answer counts.
        self.client.call(request("disconnect")).await?;
        Ok(self.client.call(request("connect")).await?.is_ok())
    }
}
