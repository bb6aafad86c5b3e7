//! An engine in memory, on which any call can fail, or be its client's last.
//!
//! It refuses what a real one would: the network [`TYPO`] in a check, the runtime [`TYPO`] at a
//! start, the user [`TYPO`] at a request, and the mount [`CLASH`] only on top of a workspace.

mod guest;
mod world;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::Notify;

pub(crate) use self::world::{CLASH, SharedWorld, TYPO, World};
use super::{
    Blueprint, Creation, Description, Engine, Notes, Pipe, Removal, Renaming, Sleeping, Start,
};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notifier;
use crate::model::container::{Container, KILLED, Phase, Workspace};
use crate::model::spec::Spec;

/// What goes wrong with one call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    /// Which call, counted from 0.
    pub call: usize,
    /// Whether the engine has done what was asked by then.
    pub took_effect: bool,
    /// Whether the client dies, rather than get an error.
    pub kills: bool,
}

/// One client's way to a [`World`].
pub(crate) struct Memory {
    world: SharedWorld,
    /// Without these it is like a cluster.
    can_sleep_and_rename: bool,
    /// Milliseconds that its calls take in turn, which decide the order of several clients' calls.
    latencies: Vec<u64>,
    fault: Option<Fault>,
    calls: AtomicUsize,
    killed: Notify,
}

impl Memory {
    pub fn new(
        world: &SharedWorld,
        can_sleep_and_rename: bool,
        latencies: Vec<u64>,
        fault: Option<Fault>,
    ) -> Arc<Self> {
        let (calls, killed) = Default::default();
        Arc::new(Self {
            world: world.clone(),
            can_sleep_and_rename,
            latencies,
            fault,
            calls,
            killed,
        })
    }

    /// Ready once the client is to die. Dropping its work then is a `kill -9`.
    pub async fn killed(&self) {
        self.killed.notified().await;
    }

    async fn call<T>(&self, effect: impl FnOnce(&mut World) -> T) -> Result<T> {
        let call = self.calls.fetch_add(1, SeqCst);
        let latency = self.latencies.iter().cycle().nth(call).copied().unwrap_or(0);
        tokio::time::sleep(Duration::from_millis(latency)).await;
        let Some(fault) = self.fault.filter(|fault| fault.call == call) else {
            return Ok(effect(&mut self.world.lock()));
        };
        if fault.took_effect {
            effect(&mut self.world.lock());
        }
        if fault.kills {
            self.killed.notify_one();
            std::future::pending::<()>().await;
        }
        Err(Error::new(ErrorKind::Engine, "the engine failed"))
    }
}

#[async_trait]
impl Engine for Memory {
    fn address(&self) -> &str {
        "memory"
    }

    async fn describe(&self) -> Result<Description> {
        Ok(Description::default())
    }

    async fn now(&self) -> Result<Timestamp> {
        self.call(|world| world.now).await
    }

    async fn list(&self, _: &[(&str, &str)]) -> Result<Vec<Container>> {
        self.call(|world| world.containers.iter().map(|it| it.seen.clone()).collect()).await
    }

    async fn find(&self, name: &str) -> Result<Option<Container>> {
        self.call(|world| world.named(name).map(|it| it.seen.clone())).await
    }

    async fn refresh(&self, container: &Container) -> Result<Option<Container>> {
        self.call(|world| world.get(&container.id).map(|it| it.seen.clone())).await
    }

    async fn check(&self, spec: &Spec) -> Result<()> {
        self.call(|_| world::check(spec)).await?
    }

    async fn create(&self, blueprint: &Blueprint<'_>, _: &Notifier) -> Result<Creation> {
        self.call(|world| world.create(blueprint)).await?
    }

    async fn start(&self, container: &Container, _: &Notifier) -> Result<Start> {
        self.call(|world| world.start(&container.id, self.can_sleep_and_rename)).await?
    }

    async fn stop(&self, container: &Container) -> Result<()> {
        self.call(|world| world.stop(&container.id, 0)).await
    }

    async fn remove(&self, container: &Container, force: bool) -> Result<Removal> {
        self.call(|world| match world.get(&container.id).map(|it| it.seen.phase) {
            None => Removal::Gone,
            Some(Phase::Running) if !force => Removal::Refused,
            Some(_) => {
                world.stop(&container.id, KILLED);
                world.containers.retain(|it| it.seen.id != container.id);
                Removal::Removed
            }
        })
        .await
    }

    async fn exec(&self, container: &Container, _: &[&str]) -> Result<Option<Pipe>> {
        self.call(|world| guest::connect(&self.world, world.get(&container.id)?)).await
    }

    async fn list_workspaces(&self, _: &[(&str, &str)]) -> Result<Vec<Workspace>> {
        self.call(|world| world.workspace.iter().map(|(it, _)| it.clone()).collect()).await
    }

    async fn remove_workspace(&self, _: &str) -> Result<bool> {
        self.call(|world| match world.containers.iter().any(|it| it.has_workspace) {
            true => Err(Error::new(ErrorKind::Busy, "a container uses the workspace")),
            false => Ok(world.workspace.take().is_some()),
        })
        .await?
    }

    fn sleeping(&self) -> Option<&dyn Sleeping> {
        self.can_sleep_and_rename.then_some(self)
    }

    fn renaming(&self) -> Option<&dyn Renaming> {
        self.can_sleep_and_rename.then_some(self)
    }

    fn notes(&self) -> Option<&dyn Notes> {
        Some(self)
    }
}

#[async_trait]
impl Sleeping for Memory {
    async fn upload_guest(&self, container: &Container) -> Result<bool> {
        self.call(|world| world.get(&container.id).is_some()).await
    }
}

#[async_trait]
impl Renaming for Memory {
    async fn rename(&self, container: &Container, name: &str) -> Result<bool> {
        self.call(|world| {
            let is_free = world.named(name).is_none();
            let renamed = world.get(&container.id).filter(|_| is_free);
            renamed.map(|it| it.seen.name = name.to_owned()).is_some()
        })
        .await
    }
}

#[async_trait]
impl Notes for Memory {
    async fn read_note(&self, _: &str) -> Result<Option<String>> {
        self.call(|world| world.note.clone()).await
    }

    async fn add_note(&self, _: &str, text: &str) -> Result<()> {
        self.call(|world| _ = world.note.get_or_insert(text.to_owned())).await
    }

    async fn remove_note(&self, _: &str) -> Result<()> {
        self.call(|world| world.note = None).await
    }
}
