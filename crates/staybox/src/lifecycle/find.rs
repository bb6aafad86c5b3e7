//! Asks the engine which containers are in a scope.

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::base::error::{Error, ErrorKind, Result};
use crate::lifecycle::context::Context;
use crate::model::container::{Container, Workspace};
use crate::model::foreign;
use crate::model::instance::{Instance, Kind, Scope, outgoing_name};
use crate::model::labels::{Filter, Record};
use crate::rules::open::decide;

/// How many calls a listing or a sweep has under way, so that it leaves the engine to others.
pub(crate) const CONCURRENCY: usize = 4;

/// Every container in the scope.
pub(crate) async fn containers(context: &Context, scope: &Scope<'_>) -> Result<Vec<Instance>> {
    let filter = Filter::ours(scope.owner, scope.profile, scope.task);
    let listed = context.engine.list(&filter.pairs()).await?;
    let mut found: Vec<_> = listed.into_iter().filter_map(|it| Instance::of(it, scope)).collect();
    found.retain(|instance| instance.kind != Kind::Foreign);
    found.extend(foreign_containers(context, scope).await?);
    Ok(found)
}

/// The containers in the scope that another tool made, with their details.
pub(crate) async fn foreign_containers(
    context: &Context,
    scope: &Scope<'_>,
) -> Result<Vec<Instance>> {
    if scope.foreign.is_none() {
        return Ok(Vec::new());
    }
    let listed = context.engine.list(&foreign::filter(scope.profile, scope.task).pairs()).await?;
    let theirs = listed.into_iter().filter_map(|container| Instance::of(container, scope));
    let refreshed: Vec<_> = theirs
        .filter(|instance| instance.kind == Kind::Foreign)
        .map(|instance| async move { refresh(context, scope, &instance.container).await })
        .collect();
    let found: Vec<_> = stream::iter(refreshed).buffered(CONCURRENCY).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// The container as it is now, with its details, if it is still there and in the scope.
pub(crate) async fn refresh(
    context: &Context,
    scope: &Scope<'_>,
    container: &Container,
) -> Result<Option<Instance>> {
    let Some(mut container) = context.engine.refresh(container).await? else { return Ok(None) };
    if scope.foreign.is_some() {
        resolve_mount_sources(&mut container);
    }
    Ok(Instance::of(container, scope).map(|mut instance| {
        // Labels cannot be added to a container, so an adoption is noted on the host.
        let memo = || context.state.task(&instance.identity.container_name()).memo();
        if instance.kind == Kind::Foreign && memo().is_some_and(|it| it.id == instance.container.id)
        {
            instance.kind = Kind::Adopted;
        }
        instance
    }))
}

/// Another tool mounts paths as they were typed, and ours have their symlinks resolved.
fn resolve_mount_sources(container: &mut Container) {
    let mounts = container.details.iter_mut().flat_map(|details| &mut details.mounts);
    for mount in mounts.filter(|mount| mount.is_host_path()) {
        if let Some(real) = std::fs::canonicalize(&mount.source).ok().as_deref() {
            mount.source = real.to_string_lossy().into_owned();
        }
    }
}

/// The record of every workspace in the scope.
pub(crate) async fn workspaces(context: &Context, scope: &Scope<'_>) -> Result<Vec<Record>> {
    let filter = Filter::ours(scope.owner, scope.profile, scope.task);
    let listed = context.engine.list_workspaces(&filter.pairs()).await?;
    let ours = |Workspace { name, labels }| {
        Record::read(&labels).filter(|it| it.name == name && scope.covers(&it.identity))
    };
    Ok(listed.into_iter().filter_map(ours).collect())
}

/// The containers that could be the sandbox of this name.
pub(super) async fn look(
    context: &Context,
    name: &str,
    is_persistent: bool,
) -> Result<Vec<Instance>> {
    let scope = context.settings.task_scope();
    let holder = context.engine.find(name).await?.map(|container| {
        Instance::of(container, &scope).ok_or_else(|| {
            Error::new(
                ErrorKind::Engine,
                format!("the container {name} is not this task's sandbox"),
            )
            .with_hint("if a newer staybox made it, upgrade; if not, rename or remove it")
        })
    });
    let mut found: Vec<_> = holder.transpose()?.into_iter().collect();
    if !is_persistent {
        return Ok(found);
    }
    // In this order, one that is renamed meanwhile is seen twice rather than missed.
    let outgoing = outgoing(context, name).await?;
    found.retain(|it| outgoing.as_ref().is_none_or(|old| old.container.id != it.container.id));
    found.extend(outgoing);
    if found.is_empty() {
        return foreign_containers(context, &scope).await;
    }
    Ok(found)
}

/// The container that has given up this name for a replacement.
pub(super) async fn outgoing(context: &Context, name: &str) -> Result<Option<Instance>> {
    if context.engine.renaming().is_none() {
        return Ok(None);
    }
    let found = context.engine.find(&outgoing_name(name)).await?;
    Ok(found.and_then(|container| Instance::of(container, &context.settings.task_scope())))
}

/// The container that an open of the task would use.
pub(crate) async fn current(context: &Context) -> Result<Option<Instance>> {
    let found = look(context, &context.settings.identity.container_name(), true).await?;
    Ok(decide(&found, true).0.subject().cloned())
}
