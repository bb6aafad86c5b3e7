//! The embedded engine: no daemon, no root and no other program. Its containers are directories
//! in a store, and each that runs has a monitor of its own.
//!
//! The work is blocking calls on the store, which any number of processes share. Each runs on a
//! thread, and goes on to its end even if its caller has gone.

mod abilities;
mod build;
mod config;
mod containers;
mod create;
mod diagnosis;
mod failure;
mod gating;
mod images;
mod layers;
mod names;
mod notes;
mod programs;
mod snapshots;
mod store;
mod workspaces;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use staybox_monitor::api::{FailureKind, Ids};
use staybox_protocol::layout::STOP_SECONDS;

use self::create::Order;
use self::store::Store;
use super::{
    Blueprint, Building, Creation, Description, Diagnosing, EMBEDDED_SCHEME, Engine, ImageStore,
    Images, Notes, Pausing, Pipe, Removal, Renaming, Resizing, Sleeping, Snapshots, Start,
};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork_safety::Unshared;
use crate::base::notice::Notifier;
use crate::model::container::{Container, Labels, Phase, Workspace};
use crate::model::labels::Record;
use crate::model::spec::Spec;

pub(super) struct Embedded {
    address: String,
    is_a_guess: bool,
    store: Arc<Store>,
}

impl Embedded {
    /// The engine whose store is at `root`, an absolute path. Nothing is made yet.
    pub fn at(root: &Path, is_a_guess: bool) -> Self {
        // One store has one address, however it was spelled, and the monitor follows no link.
        let root: PathBuf = crate::settings::real_path(root);
        let address = format!("{EMBEDDED_SCHEME}{}", root.display());
        Self { address, is_a_guess, store: Arc::new(Store::new(root)) }
    }

    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Store>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || work(&store)).await.unwrap_or_else(|cause| {
            Err(Error::new(ErrorKind::Engine, "the embedded engine gave up").caused_by(cause))
        })
    }

    /// Works on the container that has this one's id.
    async fn work_on<T: Send + 'static>(
        &self,
        container: &Container,
        work: impl FnOnce(&Arc<Store>, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = container.id.clone();
        self.work(move |store| work(store, &id)).await
    }
}

/// `action` completes "cannot …".
fn pipe(socket: std::os::unix::net::UnixStream, action: &str) -> Result<Pipe> {
    let socket = (socket.set_nonblocking(true))
        .and_then(|()| tokio::net::UnixStream::from_std(socket))
        .map_err(|cause| Error::io(format!("cannot {action}"), cause))?;
    let (reader, writer) = tokio::io::split(Unshared::new(socket));
    Ok(Pipe { reader: Box::new(reader), writer: Box::new(writer) })
}

/// Tells whether labels have all of these.
fn filter(wanted: &[(&str, &str)]) -> impl Fn(&Labels) -> bool + use<> {
    let wanted: Vec<_> = wanted.iter().map(|&(key, it)| (key.to_owned(), it.to_owned())).collect();
    move |labels| wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

#[async_trait]
impl Engine for Embedded {
    fn address(&self) -> &str {
        &self.address
    }

    fn is_a_guess(&self) -> bool {
        self.is_a_guess
    }

    fn local_name(&self) -> Option<&str> {
        Some(&self.address)
    }

    fn has_other_users(&self) -> bool {
        self.store.ids() != Ids::Single
    }

    async fn describe(&self) -> Result<Description> {
        Ok(Description {
            product: "the embedded engine".to_owned(),
            architecture: Some(std::env::consts::ARCH.to_owned()),
            local: true,
            rootless: !rustix::process::geteuid().is_root(),
            brings_guest: true,
            // Which limits it can apply shows only by trying.
            ..Description::default()
        })
    }

    async fn now(&self) -> Result<Timestamp> {
        Ok(Timestamp::now())
    }

    async fn list(&self, labels: &[(&str, &str)]) -> Result<Vec<Container>> {
        let is_wanted = filter(labels);
        self.work(|store| store.list(is_wanted)).await
    }

    async fn find(&self, name: &str) -> Result<Option<Container>> {
        let name = name.to_owned();
        self.work(move |store| store.holder(&name)?.map_or(Ok(None), |it| store.observe(it))).await
    }

    async fn refresh(&self, container: &Container) -> Result<Option<Container>> {
        let mut now = self.work_on(container, |store, id| store.refresh(id)).await?;
        // One that is still ending must not look as if it had stopped, and been woken again.
        if let Some(changing) = now.as_mut().filter(|now| now.phase == Phase::Unsettled) {
            changing.details.clone_from(&container.details);
        }
        Ok(now)
    }

    async fn check(&self, spec: &Spec) -> Result<()> {
        config::of_spec(spec).map(drop)
    }

    async fn create(&self, blueprint: &Blueprint<'_>, notifier: &Notifier) -> Result<Creation> {
        let order = Order::from(blueprint);
        let (creation, warnings) = self.work(|store| store.create(order)).await?;
        warnings.into_iter().for_each(|warning| notifier.warn(warning));
        Ok(creation)
    }

    async fn start(&self, container: &Container, notifier: &Notifier) -> Result<Start> {
        let started = self.work_on(container, |store, id| store.start(id)).await?;
        let action = format!("start {}", container.name);
        match started {
            Ok(started) if self.store.note_unenforced(&container.id, &started.unenforced) => {
                started.unenforced.iter().for_each(|name| notifier.warn(failure::unenforced(name)));
            }
            Ok(_) => {}
            Err(cause) if cause.kind == FailureKind::Gone => return Ok(Start::LookAgain),
            Err(cause) if cause.kind == FailureKind::Broken => {
                return Ok(Start::Broken(failure::of_monitor(&action, cause)));
            }
            Err(cause) => return Err(failure::of_monitor(&action, cause)),
        }
        Ok(Start::Started)
    }

    async fn stop(&self, container: &Container) -> Result<()> {
        let stop = |store: &Arc<Store>, id: &str| {
            Ok(store.directory(id).stop(Duration::from_secs(STOP_SECONDS)))
        };
        let stopped = self.work_on(container, stop).await?;
        stopped.map_err(|cause| failure::of_monitor(&format!("stop {}", container.name), cause))
    }

    async fn remove(&self, container: &Container, force: bool) -> Result<Removal> {
        let name = container.name.clone();
        let has_origin =
            Record::read(&container.labels).and_then(|it| it.container?.origin).is_some();
        self.work_on(container, move |store, id| {
            let removal = store.remove(id, &name, force)?;
            // An ephemeral one has removed itself, and the record of its layers with it.
            if has_origin
                && removal == Removal::Gone
                && let Err(error) = store.collect_saved_layers()
            {
                tracing::info!("left to the reaper: {}", error.with_cause());
            }
            Ok(removal)
        })
        .await
    }

    /// No process ever enters a sandbox. Only a bridge is asked for, so the monitor connects us to
    /// the socket that a bridge would relay to.
    async fn exec(&self, container: &Container, _: &[&str]) -> Result<Option<Pipe>> {
        let action = format!("reach into {}", container.name);
        let socket = match self.work_on(container, |it, id| Ok(it.directory(id).connect())).await? {
            Ok(socket) => socket,
            Err(cause) if matches!(cause.kind, FailureKind::NotRunning | FailureKind::Gone) => {
                return Ok(None);
            }
            Err(cause) => return Err(failure::of_monitor(&action, cause)),
        };
        pipe(socket, &action).map(Some)
    }

    async fn list_workspaces(&self, labels: &[(&str, &str)]) -> Result<Vec<Workspace>> {
        let is_wanted = filter(labels);
        let mut all = self.work(|store| store.workspaces()).await?;
        all.retain(|workspace| is_wanted(&workspace.labels));
        Ok(all)
    }

    async fn remove_workspace(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.work(move |store| store.remove_workspace(&name)).await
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

    fn images(&self) -> Option<&dyn Images> {
        Some(self)
    }

    fn building(&self) -> Option<&dyn Building> {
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

    fn image_store(&self) -> Option<&dyn ImageStore> {
        Some(self)
    }
}
