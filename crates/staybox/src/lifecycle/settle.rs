//! Brings a task to rest before its files are saved or replaced.

use std::sync::Arc;

use super::context::Context;
use super::open::{self, Intent};
use super::{capture, find, remember};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::instance::{Instance, Kind};
use crate::rules::open::decide;
use crate::settings::{OnDrift, Settings};

/// What a task has.
pub(super) struct Settled {
    pub container: Option<Instance>,
    /// Whether it has a workspace of its own, which no mount hides.
    pub has_workspace: bool,
}

/// Finishes or undoes a replacement that was cut short. Fails if the task has nothing.
pub(super) async fn settle(context: &Context) -> Result<Settled> {
    let settled = look(context).await?;
    if settled.container.is_none() && !settled.has_workspace {
        let task = printable(&context.settings.identity.task);
        return Err(Error::new(ErrorKind::NotFound, format!("the task {task} has no sandbox"))
            .with_hint("`staybox ls` shows those that have one, and `staybox up` makes one"));
    }
    Ok(settled)
}

/// The same, for a task that may have nothing.
pub(super) async fn look(context: &Context) -> Result<Settled> {
    if !context.settings.persistent {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "an ephemeral sandbox has no files to keep",
        )
        .with_hint("use a persistent one; it can be forked to ephemeral ones"));
    }
    let name = context.settings.identity.container_name();
    let mut found = find::look(context, &name, true).await?;
    let is_unsettled =
        |it: &Instance| it.kind == Kind::Outgoing || !it.has_run() || it.container.is_going();
    if let Some(it) = decide(&found, true).0.subject().filter(|_| found.iter().any(is_unsettled)) {
        let opened = open::open(&content_with(context, it), Intent::Open).await?;
        opened.connection.close().await;
        found = find::look(context, &name, true).await?;
    }
    let container = decide(&found, true).0.subject().cloned();
    container.iter().try_for_each(capture::check_own)?;
    let has_workspace = match container.as_ref().and_then(|it| it.record.as_ref()) {
        Some(record) => record.recipe.spec.workspace_mount().is_none(),
        None => !find::workspaces(context, &context.settings.task_scope()).await?.is_empty(),
    };
    Ok(Settled { container, has_workspace })
}

/// A context that asks for no more than what this container is.
fn content_with(context: &Context, it: &Instance) -> Context {
    let mut settings = Settings { on_drift: OnDrift::Warn, ..(*context.settings).clone() };
    if let Some(recipe) = remember::recipe_of(context, it) {
        (settings.spec, settings.flagged) = (recipe.spec, Default::default());
    }
    Context { settings: Arc::new(settings), ..context.clone() }
}
