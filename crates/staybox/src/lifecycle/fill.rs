//! Gives a container that is made from a snapshot its workspace, before its first start.
//!
//! A workspace is rewritten in place, and only while such a container exists and has never run.
//! So after a kill that container is the journal: whoever starts it finishes the copy first, and
//! whoever removes it first puts back what a restore has replaced.

use super::stop;
use super::target::Target;
use super::vault::{Vault, own_workspace};
use crate::base::error::{ErrorKind, Result};
use crate::engine::{Tree, WorkerOrder};
use crate::model::container::{Container, Phase};
use crate::model::instance::Instance;
use crate::model::snapshot::Origin;

/// The origin of a container that has this work to do.
pub(super) fn pending(it: &Instance) -> Option<&Origin> {
    it.origin().filter(|origin| !it.has_run() && (origin.workspace || origin.undo.is_some()))
}

/// Returns whether the container is still there to be started. The target then holds the vault,
/// so that nobody copies again before it runs.
pub(super) async fn before_start(target: &Target<'_>, it: &Instance) -> Result<bool> {
    let Some(origin) = pending(it) else { return Ok(true) };
    let mut slot = target.vault.lock().await;
    let vault = hold(&mut slot, target, it, origin).await?;
    if target
        .context
        .engine
        .refresh(&it.container)
        .await?
        .is_none_or(|now| now.phase != Phase::Created)
    {
        return Ok(false);
    }
    if let Some(undo) = origin.undo {
        vault.set_draft(undo, false).await?;
    }
    let mut filled = Ok(());
    if origin.workspace {
        filled = vault.restore_workspace(origin.snapshot).await;
    }
    // Nobody else knows of it, and its workspace goes with it only if no worker has that.
    if let Some(vault) = slot.take_if(|_| target.is_ephemeral()) {
        filled = vault.release(filled).await;
    }
    filled.and(Ok(true))
}

/// Removes a container that was seen before it had run, and leaves the task as it was without it.
/// Returns `false` if it has been used since.
pub(super) async fn remove_unstarted(target: &Target<'_>, it: &Instance) -> Result<bool> {
    let engine = &*target.context.engine;
    let Some(origin) = pending(it).filter(|_| !target.is_ephemeral()) else {
        return stop::remove(engine, &it.container, false).await;
    };
    if origin.task != target.name {
        return remove_fork(target, it, origin).await;
    }
    let mut slot = target.vault.lock().await;
    let vault = hold(&mut slot, target, it, origin).await?;
    let Some(now) = engine.refresh(&it.container).await? else { return Ok(true) };
    if is_used(&now) {
        return Ok(false);
    }
    // It was published before anything was copied.
    if let Some(undo) = origin.undo
        && let Some(saved) =
            vault.snapshots().iter().find(|it| it.record.id == undo && !it.is_draft)
    {
        if origin.workspace && saved.record.workspace_bytes.is_some() {
            vault.restore_workspace(undo).await?;
        }
        vault.set_draft(undo, true).await?;
    }
    stop::remove(engine, &now, false).await
}

async fn remove_fork(target: &Target<'_>, it: &Instance, origin: &Origin) -> Result<bool> {
    let engine = &*target.context.engine;
    match hold(&mut *target.vault.lock().await, target, it, origin).await {
        // With its parent's vault gone, nobody can be filling it.
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        held => _ = held?,
    }
    let Some(now) = engine.refresh(&it.container).await? else {
        return target.release(Ok(true)).await;
    };
    if is_used(&now) {
        return Ok(false);
    }
    let is_removed = target.release(stop::remove(engine, &now, false).await).await?;
    if is_removed {
        engine.remove_workspace(&target.name).await?;
    }
    Ok(is_removed)
}

fn is_used(container: &Container) -> bool {
    container.was_stopped()
        || matches!(container.phase, Phase::Running | Phase::Paused | Phase::Unsettled)
}

async fn hold<'a>(
    slot: &'a mut Option<Vault>,
    target: &Target<'_>,
    it: &Instance,
    origin: &Origin,
) -> Result<&'a mut Vault> {
    if let Some(vault) = slot {
        return Ok(vault);
    }
    let (context, workspace) = (target.context, own_workspace(target.context));
    let tree = match origin.workspace {
        true if target.is_ephemeral() => Tree::Of(&it.container),
        true => Tree::Lasting(&workspace),
        false => Tree::None,
    };
    let identity = &context.settings.identity;
    let order = WorkerOrder { name: &target.name, identity, task: &origin.task, tree };
    Ok(slot.insert(Vault::wait_for(context, &order).await?))
}
