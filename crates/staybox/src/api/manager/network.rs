//! A sandbox's rules, seen without using it.

use super::Manager;
use crate::api::network::{self, Network};
use crate::base::error::Result;
use crate::lifecycle::gateway;

impl Manager {
    /// The rules of the task's sandbox, and where it has lately tried to go.
    pub async fn network(&self) -> Result<Network> {
        let (it, recipe) = gateway::current(&self.context).await?;
        network::report(&self.context, &it.container, recipe.spec).await
    }
}
