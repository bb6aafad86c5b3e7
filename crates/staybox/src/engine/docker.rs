//! Docker, and Podman through its Docker API.
//!
//! This speaks HTTP itself rather than through bollard, which has no Docker contexts, does not
//! dial `ssh://` as the `docker` command does, and rejects replies with values that it does not
//! know, as Podman's have. The few calls that staybox makes need only small, lenient types.
//!
//! The two engines give different status codes for one outcome. So after a refusal a method looks
//! at the container again, and reads the message only where nothing else tells causes apart.

mod abilities;
mod build;
mod check;
mod client;
mod compare;
pub(super) mod config;
mod create;
pub(super) mod credentials;
mod diagnosis;
mod dial;
mod discovery;
mod exec;
mod gating;
mod gvisor;
mod info;
mod load;
mod machine;
mod network;
mod observe;
mod options;
mod platform;
mod proxies;
mod pull;
mod selinux;
mod snapshots;
mod start;
mod state;
#[cfg(test)]
mod tests;
mod tls;
mod worker;

use std::time::Duration;

use async_trait::async_trait;
use hyper::StatusCode;
use jiff::Timestamp;
use serde_json::json;
use staybox_protocol::layout::STOP_SECONDS;
use tokio::sync::OnceCell;

use self::client::{Client, Request, escape};
use self::info::Facts;
use super::{
    Blueprint, Creation, Description, Diagnosing, Engine, Images, Notes, Pausing, Pipe, Removal,
    Renaming, Resizing, Sleeping, Snapshots, Start,
};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::{Notice, Notifier};
use crate::base::wait::DEADLINE;
use crate::model::container::{Container, Phase, Workspace};
use crate::model::spec::Spec;

/// For how long one reading of the engine's clock is trusted. Its machine may be suspended.
const CLOCK_READING_LASTS: Duration = Duration::from_secs(10);

pub(super) struct Docker {
    client: Client,
    facts: OnceCell<Facts>,
    is_a_guess: bool,
}

impl Docker {
    /// `choice` is the `engine` setting: `docker`, `podman` or a URL.
    pub fn find(choice: Option<&str>) -> Result<Self> {
        let (endpoint, is_named) = discovery::discover(choice, &|name| std::env::var_os(name))?;
        Ok(Self { is_a_guess: !is_named, ..Self::new(Client::new(endpoint, DEADLINE)) })
    }

    fn new(client: Client) -> Self {
        Self { client, facts: OnceCell::new(), is_a_guess: false }
    }

    /// Whether there is a sign of Docker or Podman on this machine, running or not.
    pub fn is_installed(&self) -> bool {
        let socket = self.address().strip_prefix("unix://");
        socket.is_none_or(|path| {
            discovery::is_installed(path.as_ref(), &|name| std::env::var_os(name))
        })
    }

    async fn facts(&self) -> Result<&Facts> {
        self.facts.get_or_try_init(|| Facts::fetch(&self.client)).await
    }

    async fn inspect(&self, name_or_id: &str) -> Result<Option<Container>> {
        let request = Request::get(format!("/containers/{}/json", escape(name_or_id)));
        let reply = self.client.call(request).await?;
        // Podman gives 500 for one that is removed while it is being inspected.
        if reply.status == StatusCode::NOT_FOUND || reply.says_container_is_gone() {
            return Ok(None);
        }
        let inspection: observe::Inspection = reply.json(&format!("inspect {name_or_id}"))?;
        // They cost a call, and few containers need them.
        let facts = if inspection.needs_facts() { Some(self.facts().await?) } else { None };
        Ok(Some(inspection.read(facts)))
    }

    async fn phase(&self, container: &Container) -> Result<Option<Phase>> {
        Ok(self.inspect(&container.id).await?.map(|now| now.phase))
    }
}

/// A request that does `verb` to a container.
fn act(container: &Container, verb: &str) -> Request {
    Request::post(format!("/containers/{}/{verb}", escape(&container.id)))
}

fn label_filter(labels: &[(&str, &str)]) -> String {
    let pairs: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    json!({ "label": pairs }).to_string()
}

#[async_trait]
impl Engine for Docker {
    fn address(&self) -> &str {
        self.client.address()
    }

    fn is_a_guess(&self) -> bool {
        self.is_a_guess
    }

    fn local_name(&self) -> Option<&str> {
        Some(self.address()).filter(|address| address.starts_with("unix://"))
    }

    async fn describe(&self) -> Result<Description> {
        Ok(self.facts().await?.description.clone())
    }

    async fn now(&self) -> Result<Timestamp> {
        let mut clock = self.facts().await?.clock;
        if clock.is_some_and(|it| it.age() > CLOCK_READING_LASTS) {
            clock = Facts::fetch(&self.client).await?.clock;
        }
        clock.and_then(|it| it.now()).ok_or_else(|| {
            let message = format!("the engine at {} does not tell its time", self.address());
            Error::new(ErrorKind::Engine, message)
        })
    }

    async fn list(&self, labels: &[(&str, &str)]) -> Result<Vec<Container>> {
        let request = Request::get("/containers/json")
            .query("all", "1")
            .query("filters", &label_filter(labels));
        let reply = self.client.call(request).await?;
        let found: Option<Vec<observe::Summary>> = reply.json("list containers")?;
        Ok(found.into_iter().flatten().map(Container::from).collect())
    }

    async fn find(&self, name: &str) -> Result<Option<Container>> {
        // The engine also takes the name as the start of an id.
        Ok(self.inspect(name).await?.filter(|found| found.name == name))
    }

    async fn refresh(&self, container: &Container) -> Result<Option<Container>> {
        self.inspect(&container.id).await
    }

    async fn check(&self, spec: &Spec) -> Result<()> {
        self.check_spec(spec).await
    }

    async fn create(&self, blueprint: &Blueprint<'_>, notifier: &Notifier) -> Result<Creation> {
        self.create_container(blueprint, notifier).await
    }

    async fn start(&self, container: &Container, notifier: &Notifier) -> Result<Start> {
        let facts = self.facts().await?;
        let mut reply = self.client.call(act(container, "start")).await?;
        if reply.says(&["network"])
            && reply.says(&["not found"])
            && self.rejoin_network(container).await?
        {
            reply = self.client.call(act(container, "start")).await?;
        }
        if reply.is_ok() {
            let runtime = container.details.as_ref().and_then(|it| it.runtime.as_deref());
            if container.phase != Phase::Created
                && facts.runtimes.gvisor(runtime).is_some_and(|it| !it.keeps_files)
            {
                notifier.send(Notice::Replaced(format!(
                    "{}, and this sandbox had stopped",
                    gvisor::DROPS_FILES
                )));
            }
            return Ok(Start::Started);
        }
        start::judge(&reply, &container.name, self.phase(container).await?)
    }

    async fn stop(&self, container: &Container) -> Result<()> {
        if container.phase == Phase::Paused {
            // Frozen, it could not stop in order.
            self.unpause(container).await?;
        }
        let request = act(container, "stop").query("t", &STOP_SECONDS.to_string());
        let reply = self.client.call(request).await?;
        // Podman reports a failure if someone wakes it before Podman has tidied up.
        if reply.is_ok()
            || self.refresh(container).await?.is_none_or(|now| now.has_stopped_since(container))
        {
            return Ok(());
        }
        Err(reply.error(&format!("stop {}", container.name)))
    }

    async fn remove(&self, container: &Container, force: bool) -> Result<Removal> {
        if force && self.client.session().await?.podman {
            // Podman would wait out the grace. Whatever it answers, the delete has the last word.
            self.client.call(act(container, "kill")).await?;
        }
        let request = Request::delete(format!("/containers/{}", escape(&container.id)))
            .query("v", "true")
            .query("force", &force.to_string());
        let reply = self.client.call(request).await?;
        if reply.is_ok() {
            if let Err(error) = self.release_system(container).await {
                tracing::info!("left to the reaper: {}", error.with_cause());
            }
            return Ok(Removal::Removed);
        }
        match self.phase(container).await? {
            None | Some(Phase::Removing) => Ok(Removal::Gone),
            // All that a forced delete can conflict with is another delete.
            Some(_) if force && reply.status == StatusCode::CONFLICT => Ok(Removal::Gone),
            Some(Phase::Running | Phase::Paused | Phase::Unsettled) if !force => {
                Ok(Removal::Refused)
            }
            Some(_) if reply.says_state_conflicts() => Ok(Removal::Refused),
            Some(_) => Err(reply.error(&format!("remove {}", container.name))),
        }
    }

    async fn exec(&self, container: &Container, argv: &[&str]) -> Result<Option<Pipe>> {
        let refusal = match exec::open(&self.client, container, argv).await? {
            Ok(pipe) => return Ok(Some(pipe)),
            Err(refusal) => refusal,
        };
        if refusal.status == StatusCode::NOT_FOUND
            || refusal.says_state_conflicts()
            || self.phase(container).await? != Some(Phase::Running)
        {
            return Ok(None);
        }
        Err(refusal.error(&format!("reach into {}", container.name)))
    }

    async fn list_workspaces(&self, labels: &[(&str, &str)]) -> Result<Vec<Workspace>> {
        let request = Request::get("/volumes").query("filters", &label_filter(labels));
        let found: observe::Volumes = self.client.call(request).await?.json("list workspaces")?;
        Ok(found.into())
    }

    async fn remove_workspace(&self, name: &str) -> Result<bool> {
        let reply = self.client.call(Request::delete(format!("/volumes/{}", escape(name)))).await?;
        match reply.status {
            _ if reply.is_ok() => Ok(true),
            StatusCode::NOT_FOUND => Ok(false),
            StatusCode::CONFLICT => {
                Err(Error::new(ErrorKind::Busy, format!("a container uses the workspace {name}"))
                    .caused_by(reply.message())
                    .with_hint(format!("`docker ps --all --filter volume={name}` shows which")))
            }
            _ => Err(reply.error(&format!("delete the workspace {name}"))),
        }
    }

    fn sleeping(&self) -> Option<&dyn Sleeping> {
        Some(self)
    }

    fn pausing(&self) -> Option<&dyn Pausing> {
        Some(self)
    }

    fn renaming(&self) -> Option<&dyn Renaming> {
        Some(self)
    }

    fn resizing(&self) -> Option<&dyn Resizing> {
        Some(self)
    }

    fn building(&self) -> Option<&dyn super::Building> {
        Some(self)
    }

    fn images(&self) -> Option<&dyn Images> {
        Some(self)
    }

    fn gating(&self) -> Option<&dyn super::Gating> {
        Some(self)
    }

    fn diagnosing(&self) -> Option<&dyn Diagnosing> {
        Some(self)
    }

    fn notes(&self) -> Option<&dyn Notes> {
        Some(self)
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        Some(self)
    }
}
