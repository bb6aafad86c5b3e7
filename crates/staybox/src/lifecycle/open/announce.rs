//! Tells a caller that its task has a new container, and what became of its files.

use jiff::Timestamp;

use crate::base::error::Result;
use crate::base::notice::Notice;
use crate::lifecycle::context::Context;
use crate::lifecycle::find;
use crate::model::container::Container;

/// The container that a caller last knew.
#[derive(Clone)]
pub(crate) struct Previous {
    pub id: String,
    /// A time at which it was there.
    pub seen: Timestamp,
}

pub(super) async fn if_replaced(context: &Context, previous: &Previous, now: &Container) {
    if previous.id == now.id {
        return;
    }
    if let Some(how) = made_from_a_snapshot(context, previous, now).await {
        let notice = format!("the sandbox has a new container: {how}, processes gone");
        return context.notifier.send(Notice::Replaced(notice));
    }
    let workspace = workspace(context, previous, now).await;
    let workspace = workspace.unwrap_or_else(|_| "workspace not checked".to_owned());
    context.notifier.send(Notice::Replaced(format!(
        "the sandbox has a new container: {workspace}, installed packages and processes gone"
    )));
}

async fn made_from_a_snapshot(
    context: &Context,
    previous: &Previous,
    now: &Container,
) -> Option<String> {
    context.engine.snapshots()?;
    let it = find::refresh(context, &context.settings.task_scope(), now).await.ok()??;
    let (origin, replaces) = (it.origin()?, it.record.as_ref()?.replaces.as_ref());
    match origin.undo {
        Some(_) if !origin.system => Some(format!(
            "workspace restored from the snapshot {}, installed packages gone",
            origin.name
        )),
        Some(_) => Some(format!("files restored from the snapshot {}", origin.name)),
        // Whatever came between may have lost some.
        None if replaces?.id == previous.id => Some("settings updated, files kept".to_owned()),
        None => None,
    }
}

async fn workspace(context: &Context, previous: &Previous, now: &Container) -> Result<String> {
    let scope = context.settings.task_scope();
    let record = find::refresh(context, &scope, now).await?.and_then(|it| it.record);
    let spec = record.as_ref().map_or(&context.settings.spec, |record| &record.recipe.spec);
    if let Some(mount) = spec.workspace_mount() {
        return Ok(format!("workspace kept in the mounted {}", mount.source));
    }
    if !context.settings.persistent {
        return Ok("its ephemeral workspace is lost".to_owned());
    }
    let workspaces = find::workspaces(context, &scope).await?;
    let is_new = workspaces.iter().any(|it| it.created.is_some_and(|time| time > previous.seen));
    Ok(if is_new { "the old workspace is gone and this one is new" } else { "workspace kept" }
        .to_owned())
}
