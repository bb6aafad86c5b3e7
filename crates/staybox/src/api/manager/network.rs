//! A sandbox's rules, seen and changed without using it.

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

    /// Gives the task's sandbox the rules and secrets that the settings ask for, and ends no process.
    /// False, with nothing changed, if that takes a new container.
    #[doc(hidden)]
    pub async fn change_rules(&self) -> Result<bool> {
        gateway::change_rules(&self.context).await
    }
}
