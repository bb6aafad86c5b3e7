//! Removes a task's containers, and with `purge` its workspace.

use serde::Serialize;
use staybox_protocol::StopWhen;

use crate::base::error::{Error, ErrorKind, Result};
use crate::lifecycle::context::Context;
use crate::lifecycle::{find, open, stop};
use crate::model::container::Phase;
use crate::model::instance::{Instance, Kind};

/// How to [`remove`](crate::Manager::remove).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct RemoveOptions {
    force: bool,
    purge: bool,
}

impl RemoveOptions {
    /// Goes ahead although another client's command is running.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Deletes the workspace too. Mounted host folders are never touched.
    pub fn purge(self, purge: bool) -> Self {
        Self { purge, ..self }
    }
}

/// What [`remove`](crate::Manager::remove) found to remove.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Removed {
    /// Whether there was a container.
    pub container: bool,
    /// Whether a workspace was purged.
    pub workspace: bool,
}

pub(crate) async fn task(context: &Context, options: RemoveOptions) -> Result<Removed> {
    let directory = context.task_directory();
    let _lock = open::lock(&directory).await;
    let removed = containers(context, options).await?;
    directory.forget();
    Ok(removed)
}

pub(crate) async fn containers(context: &Context, options: RemoveOptions) -> Result<Removed> {
    let mut removed = Removed::default();
    if let Some(it) = find::current(context).await? {
        remove_current(context, it, options.force).await?;
        removed.container = true;
    }
    // Leftovers would keep the workspace in use, or be adopted in its place.
    let scope = context.settings.task_scope();
    for leftover in find::containers(context, &scope).await? {
        let is_stopped = matches!(leftover.container.phase, Phase::Exited(_) | Phase::Dead);
        if leftover.kind != Kind::Persistent && is_stopped {
            removed.container |= stop::remove(&*context.engine, &leftover.container, false).await?;
        }
    }
    if options.purge {
        for workspace in find::workspaces(context, &scope).await? {
            removed.workspace |= context.engine.remove_workspace(&workspace.name).await?;
        }
    }
    Ok(removed)
}

async fn remove_current(context: &Context, mut it: Instance, force: bool) -> Result<()> {
    // Without force the engine refuses if someone has woken it since it stopped.
    for _ in 0..3 {
        if !force {
            stop::ask_to_stop(context, &it, StopWhen::NoCommands).await?;
        }
        let Some(container) = context.engine.refresh(&it.container).await? else {
            return Ok(());
        };
        it.container = container;
        if stop::remove(&*context.engine, &it.container, force).await? {
            return Ok(());
        }
    }
    Err(Error::new(ErrorKind::Busy, "another client keeps waking the sandbox")
        .with_hint("wait for it to finish, or use --force"))
}
