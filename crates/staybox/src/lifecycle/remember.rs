//! Keeps what a task was last given, for when its container is gone.
//!
//! A container's label has the recipe that it was made from. Later changes, and the recipe of one
//! that is gone, are in the data directory. Flags that may confine a task are also in a note on the
//! engine, so that they bind a client with another data directory, or none.

use std::time::Duration;

use jiff::Timestamp;

use super::context::Context;
use crate::base::error::Result;
use crate::model::instance::Instance;
use crate::model::recipe::Recipe;
use crate::rules::reap::elapsed;
use crate::store::data_directory::{Pending, TaskRecord};

/// For how long a killed replacement is finished. Later, its purge could take somebody's new work.
const PENDING_LASTS: Duration = Duration::from_secs(3600);

/// What a container is now, as far as this host knows.
pub(super) fn recipe_of(context: &Context, it: &Instance) -> Option<Recipe> {
    let name = it.identity.container_name();
    let records = [memo(context, &name), context.task_file(&name).read().unwrap_or_default()];
    latest_recipe(records, it)
}

/// The same, with what other hosts have noted.
pub(super) async fn noted_recipe_of(context: &Context, it: &Instance) -> Result<Option<Recipe>> {
    let name = it.identity.container_name();
    let stored = context.task_file(&name).read().unwrap_or_default();
    Ok(latest_recipe([memo(context, &name), stored, note(context, &name).await?], it))
}

fn latest_recipe(
    records: impl IntoIterator<Item = Option<TaskRecord>>,
    it: &Instance,
) -> Option<Recipe> {
    let labelled = it.record.as_ref().map(|record| record.recipe.clone());
    in_turn(records, &it.container.id, labelled)
}

/// Applies the records of one container, oldest first.
fn in_turn(
    records: impl IntoIterator<Item = Option<TaskRecord>>,
    container: &str,
    first: Option<Recipe>,
) -> Option<Recipe> {
    let mut about_it = Vec::from_iter(records.into_iter().flatten());
    about_it.retain(|record| record.container == container);
    about_it.sort_by_key(|record| record.saved);
    about_it.into_iter().fold(first, |earlier, record| Some(record.recipe.after(earlier)))
}

/// The latest word on the task, which has no container.
pub(super) async fn recall(context: &Context) -> Result<Option<TaskRecord>> {
    let name = context.settings.identity.container_name();
    let records =
        [memo(context, &name), note(context, &name).await?, context.task_file(&name).read()?];
    let mut latest = records.iter().flatten().max_by_key(|record| record.saved).cloned();
    if let Some(record) = &mut latest {
        record.recipe = in_turn(records, &record.container, None).unwrap_or_default();
        record.pending.take_if(|_| elapsed(record.saved, Timestamp::now()) > PENDING_LASTS);
    }
    Ok(latest)
}

/// An older staybox writes nothing but this.
fn memo(context: &Context, name: &str) -> Option<TaskRecord> {
    let directory = context.state.task(name);
    let (memo, saved) = directory.memo().zip(directory.memo_time())?;
    Some(TaskRecord::new(&memo.id, memo.recipe, saved))
}

async fn note(context: &Context, name: &str) -> Result<Option<TaskRecord>> {
    let Some(notes) = context.engine.notes() else { return Ok(None) };
    Ok(notes.read_note(name).await?.and_then(|text| TaskRecord::parse(text.as_bytes())))
}

/// Notes the container that an open settled on.
pub(super) async fn after_open(context: &Context, it: &Instance, recipe: &Recipe) -> Result<()> {
    let record = TaskRecord::new(&it.container.id, recipe.clone(), Timestamp::now());
    match context.task_file(&it.identity.container_name()).read() {
        Ok(Some(stored)) if stored.says_the_same(&record) => Ok(()),
        _ => save(context, it, record).await,
    }
}

/// Makes sure that nothing is known only to a container that is about to go.
pub(super) async fn before_removal(
    context: &Context,
    it: &Instance,
    pending: Option<Pending>,
) -> Result<()> {
    let recipe = noted_recipe_of(context, it).await?.unwrap_or_default();
    let mut record = TaskRecord::new(&it.container.id, recipe, Timestamp::now());
    if !it.has_run() {
        // Nobody was ever given it, so its flags have not stuck.
        let Some(earlier) = recall(context).await?.filter(|_| pending.is_some()) else {
            return Ok(());
        };
        (record.container, record.recipe) = (earlier.container, earlier.recipe);
    }
    save(context, it, record.with_pending(pending)).await
}

/// Fails only if flags that may confine the task are then kept nowhere.
async fn save(context: &Context, it: &Instance, mut record: TaskRecord) -> Result<()> {
    let name = it.identity.container_name();
    let file = context.task_file(&name);
    let labelled = it.record.as_ref().and_then(|record| record.recipe.retention_seconds);
    let needs_note = record.recipe.may_confine() || record.recipe.retention_seconds != labelled;
    // The note comes first, so that a record in the file shows that the note is up to date.
    let may_have_note = !matches!(file.read(), Ok(None));
    let is_noted =
        (needs_note || may_have_note) && update_note(context, &name, &record, needs_note).await?;
    record.engine = context.engine.local_name().map(str::to_owned);
    match file.write(&record) {
        Err(error) if record.recipe.may_confine() && !is_noted => {
            Err(error.with_hint("free some space, or set STAYBOX_HOME to a writable directory"))
        }
        _ => Ok(()),
    }
}

/// Returns whether there is a note now.
async fn update_note(
    context: &Context,
    name: &str,
    record: &TaskRecord,
    is_needed: bool,
) -> Result<bool> {
    let Some(notes) = context.engine.notes() else { return Ok(false) };
    let mut new = TaskRecord::new(&record.container, record.recipe.clone(), record.saved);
    let mut is_needed = is_needed;
    if let Some(old) = note(context, name).await? {
        if old.container == new.container {
            // Another host may have made more of this container's settings stick.
            new.recipe.sticky.extend(&old.recipe.sticky);
            is_needed |= new.recipe.may_confine();
        }
        if is_needed && old.says_the_same(&new) {
            return Ok(true);
        }
        notes.remove_note(name).await?;
    }
    if is_needed {
        notes.add_note(name, &new.to_json()).await?;
    }
    Ok(is_needed)
}

/// Gives up what was left to do of a replacement.
pub(super) fn abandon(context: &Context) -> Result<()> {
    let file = context.task_file(&context.settings.identity.container_name());
    file.read()?.map_or(Ok(()), |record| file.write(&record.with_pending(None)))
}

/// Forgets the task's flags. Its engine is forgotten only along with its workspace.
pub(super) async fn forget(context: &Context, has_workspace: bool) -> Result<()> {
    let name = context.settings.identity.container_name();
    if let Some(notes) = context.engine.notes()
        && notes.read_note(&name).await?.is_some()
    {
        notes.remove_note(&name).await?;
    }
    context.task_directory().forget();
    let file = context.task_file(&name);
    let mut record = TaskRecord::new("", Recipe::default(), Timestamp::now());
    record.engine = context.engine.local_name().map(str::to_owned);
    if has_workspace && file.write(&record).is_ok() { Ok(()) } else { file.delete() }
}
