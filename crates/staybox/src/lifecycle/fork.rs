//! Makes sandboxes that begin as copies of a task's, and are as confined as it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::capture::{self, Subject};
use super::context::Context;
use super::open::{self, Intent, Opened};
use super::replace::{Cause, Replacement, name_in_use};
use super::restore::recipe_from;
use super::settle::{Settled, settle};
use super::vault::{self, Vault};
use super::{find, snapshot};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::identity::{Identity, MAX_NAME_BYTES};
use crate::model::recipe::Recipe;
use crate::model::snapshot::SnapshotRecord;
use crate::rules::snapshots::choose;
use crate::settings::Settings;

/// Makes a fork for each of `tasks`, where `None` is an ephemeral one. If a name is bad or in use,
/// none is made. If one fails later, the others are still made, and stay.
pub(crate) async fn fork(
    context: &Context,
    tasks: &[Option<&str>],
    snapshot: Option<&str>,
) -> Result<Vec<(Context, Opened)>> {
    vault::ability(context)?;
    let mut seen = BTreeSet::new();
    for task in tasks.iter().flatten() {
        check_free(context, task, seen.insert(task)).await?;
    }
    let settled = settle(context).await?;
    if snapshot.is_some() {
        let record = choose(&vault::list(context).await?, snapshot)?.record.clone();
        return from_snapshot(context, &settled, &record, tasks).await;
    }
    let mut vault = Vault::hold(context, settled.has_workspace).await?;
    let subject = Subject {
        name: "",
        container: settled.container.as_ref(),
        workspace: settled.has_workspace,
    };
    let forks = match capture::at_one_instant(&mut vault, subject).await {
        Ok(draft) => from_snapshot(context, &settled, &draft, tasks).await,
        Err(error) => Err(error),
    };
    vault.release(forks).await
}

async fn from_snapshot(
    context: &Context,
    parent: &Settled,
    record: &SnapshotRecord,
    tasks: &[Option<&str>],
) -> Result<Vec<(Context, Opened)>> {
    let recipe = &recipe_from(context, parent.container.as_ref(), record).await?;
    if parent.container.is_some() {
        snapshot::warn_of_gaps(context, parent, "a fork");
    }
    let make = |task: &Option<&str>| {
        let context = task.map_or_else(|| ephemeral(context, recipe), |task| named(context, task));
        async move {
            let origin = record.origin(recipe.spec.workspace_mount().is_none());
            let plan =
                Replacement::from_snapshot(&context, None, recipe.clone(), Cause::Fork, origin)?;
            let opened = open::open(&context, Intent::Replace(plan.into())).await?;
            Ok((context, opened))
        }
    };
    let forks =
        stream::iter(tasks.iter().map(make).collect::<Vec<_>>()).buffered(find::CONCURRENCY);
    let outcomes: Vec<Result<_>> = forks.collect().await;
    let names = |are_made| {
        let chosen = tasks.iter().zip(&outcomes).filter(|(_, it)| it.is_ok() == are_made);
        printable(&Vec::from_iter(chosen.filter_map(|(task, _)| *task)).join(", "))
    };
    let (made, failed) = (names(true), names(false));
    outcomes.into_iter().collect::<Result<_>>().map_err(|error| {
        if made.is_empty() {
            return error;
        }
        let partial = Error::new(error.kind(), format!("forked {made}, but cannot fork {failed}"));
        let hint = error.hint().unwrap_or("fork the others again").to_owned();
        partial.with_hint(hint).caused_by(error)
    })
}

async fn check_free(parent: &Context, task: &str, is_first: bool) -> Result<()> {
    if !(1..=MAX_NAME_BYTES).contains(&task.len()) {
        return Err(Error::new(ErrorKind::InvalidInput, "a fork's name is empty, or too long")
            .with_hint(format!("a name can have 1 to {MAX_NAME_BYTES} bytes")));
    }
    if !is_first {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("{} is named twice", printable(task)),
        )
        .with_hint("give each fork a name of its own"));
    }
    let context = &named(parent, task);
    let scope = context.settings.task_scope();
    let (container, workspaces, snapshots) = tokio::try_join!(
        find::current(context),
        find::workspaces(context, &scope),
        vault::list(context)
    )?;
    match container.is_none() && workspaces.is_empty() && snapshots.is_empty() {
        true => Ok(()),
        false => Err(name_in_use(task)),
    }
}

fn named(parent: &Context, task: &str) -> Context {
    parent.for_task(Identity { task: task.to_owned(), ..parent.settings.identity.clone() })
}

/// Nothing is stored of it, so its settings themselves must confine whatever takes its place.
fn ephemeral(parent: &Context, recipe: &Recipe) -> Context {
    let (spec, flagged) = (recipe.spec.clone(), recipe.sticky.clone());
    let settings = Settings { persistent: false, spec, flagged, ..(*parent.settings).clone() };
    Context { settings: Arc::new(settings), ..parent.clone() }
}
