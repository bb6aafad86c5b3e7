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
    ///
    /// This fails with [`ErrorKind::Drift`](crate::ErrorKind::Drift), and changes nothing, if the
    /// sandbox has no rules so far, or differs from the settings in more than them.
    pub async fn change_rules(&self) -> Result<()> {
        gateway::change_rules(&self.context).await
    }
}
