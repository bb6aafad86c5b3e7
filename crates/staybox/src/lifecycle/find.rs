//! Asks the engine which containers are in a scope.

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::base::error::Result;
use crate::lifecycle::context::Context;
use crate::model::container::{Container, Workspace};
use crate::model::instance::{Instance, Kind, Scope};
use crate::model::labels::{Filter, Record};

/// How many calls a survey or a sweep has under way, so that it leaves the engine to others.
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

/// The containers in the scope that stock Hermes made, with their details.
pub(crate) async fn foreign_containers(
    context: &Context,
    scope: &Scope<'_>,
) -> Result<Vec<Instance>> {
    if scope.hermes.is_none() {
        return Ok(Vec::new());
    }
    let listed = context.engine.list(&Filter::hermes(scope.profile, scope.task).pairs()).await?;
    let stock = listed.into_iter().filter_map(|container| Instance::of(container, scope));
    let refreshed: Vec<_> = stock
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
    if scope.hermes.is_some() {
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

/// Hermes mounts paths as they were typed, and ours have their symlinks resolved.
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
