//! Removes a task's containers, and with `purge` its workspace.

use serde::Serialize;
use staybox_protocol::StopWhen;

use crate::base::error::{Error, ErrorKind, Result};
use crate::lifecycle::context::Context;
use crate::lifecycle::target::Target;
use crate::lifecycle::{fill, find, job_ids, remember, stop};
use crate::model::container::{Container, Phase};
use crate::model::instance::{Instance, Kind};
use crate::rules::open::decide;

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

    /// Deletes the workspace and the snapshots too. Mounted host folders are never touched.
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

/// Removes the task's containers, and forgets its flags.
pub(crate) async fn task(context: &Context, options: RemoveOptions) -> Result<Removed> {
    let name = context.settings.identity.container_name();
    let _lock = context.task_directory().lock().await;
    let found = find::look(context, &name, true).await?;
    let current = decide(&found, true).0.subject();
    if let Some(it) = current {
        job_ids::collect(context).await;
        // Left for later, one that has been replaced would be put back if this were killed.
        if it.kind == Kind::Persistent && it.has_run() {
            for old in found.iter().filter(|it| it.kind == Kind::Outgoing) {
                remove_current(context, old.clone(), options.force).await?;
            }
        }
        // What a restore has replaced is not worth putting back for a purge, which may be for space.
        if !options.purge && fill::pending(it).is_some() {
            let target = Target::persistent(context);
            target.release(fill::remove_unstarted(&target, it).await).await?;
        }
        remove_current(context, it.clone(), options.force).await?;
    }
    let mut removed = leftovers(context, options.purge).await?;
    removed.container |= current.is_some();
    let scope = context.settings.task_scope();
    remember::forget(
        context,
        !options.purge && !find::workspaces(context, &scope).await?.is_empty(),
    )
    .await?;
    if options.purge {
        job_ids::of(context).forget();
        context.history().forget();
    }
    Ok(removed)
}

/// Removes the stopped containers that would keep the workspace in use, or be adopted in the place
/// of the task's own. Then purges the workspace, if that is asked.
pub(super) async fn leftovers(context: &Context, purge: bool) -> Result<Removed> {
    let (mut removed, scope) = (Removed::default(), context.settings.task_scope());
    for leftover in find::containers(context, &scope).await? {
        let is_stopped = matches!(leftover.container.phase, Phase::Exited(_) | Phase::Dead);
        if leftover.kind != Kind::Persistent && is_stopped {
            removed.container |= stop::remove(&*context.engine, &leftover.container, false).await?;
        }
    }
    if purge {
        if let Some(snapshots) = context.engine.snapshots() {
            snapshots.purge_snapshots(&context.settings.identity.container_name()).await?;
        }
        for workspace in find::workspaces(context, &scope).await? {
            removed.workspace |= context.engine.remove_workspace(&workspace.name).await?;
        }
    }
    Ok(removed)
}

/// Removes an ephemeral sandbox, and the host's files for it.
pub(crate) async fn ephemeral(context: &Context, container: &Container) -> Result<()> {
    stop::remove(&*context.engine, container, true).await?;
    context.state.task(&container.name).forget();
    Ok(())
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
