//! A handle's part in its sandbox's gateway.

use std::time::SystemTime;

use staybox_protocol::{JobRequest, Request};

use super::Sandbox;
use crate::api::network::{self, Attempt, Network};
use crate::base::error::Result;
use crate::base::rare::rarely;
use crate::lifecycle::gateway;
use crate::model::container::Container;
use crate::model::spec::Spec;
use crate::transport::connection::Connection;

impl Sandbox {
    /// Its rules, and where it has lately tried to go. Looking does not wake it.
    pub async fn network(&self) -> Result<Network> {
        let (container, spec) = self.with_latest_rules();
        network::report(&self.0.context, &container, spec).await
    }

    /// What its rules have blocked since then, the newest first. This serves for a job; a command
    /// has [`Output::blocked`](crate::Output::blocked).
    pub async fn blocked_since(&self, time: SystemTime) -> Vec<Attempt> {
        if !self.spec().has_rules() {
            return Vec::new();
        }
        let container = self.held().container.clone();
        rarely(|| network::blocked(&self.0.context, &container, time)).await
    }

    /// The command line with which a user lets these through too, if a rule would. For an ephemeral
    /// sandbox it is only the flags.
    pub fn command_to_allow(&self, blocked: &[Attempt]) -> Option<String> {
        network::command_to_allow(&self.0.context, &self.with_latest_rules().1, blocked)
    }

    fn with_latest_rules(&self) -> (Container, Spec) {
        let container = self.held().container.clone();
        let spec = gateway::latest(&self.0.context, &container, &self.spec());
        (container, spec)
    }

    /// A handle may never open again, so each command mends the gateway as an open does.
    pub(super) async fn mend_gateway(
        &self,
        request: &Request,
        connection: &Connection,
    ) -> Result<()> {
        let spec = self.spec();
        if spec.has_rules()
            && let Request::Run(_) | Request::Job(JobRequest::StartAfter { .. }) = request
        {
            let container = self.held().container.clone();
            rarely(|| gateway::ensure(&self.0.context, &container, &spec, connection)).await?;
        }
        Ok(())
    }
}
