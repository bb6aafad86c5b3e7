//! Puts a snapshot's files back. The task keeps the settings that it has now.

use staybox_protocol::layout::WORKSPACE;

use super::complete::{Reading, complete};
use super::context::Context;
use super::open::{self, Intent};
use super::replace::{Cause, Replacement};
use super::{job_ids, reconcile, remember, settle, trial, vault};
use crate::base::error::Result;
use crate::model::instance::Instance;
use crate::model::recipe::Recipe;
use crate::model::snapshot::SnapshotRecord;
use crate::model::spec::Field;
use crate::rules::recipe;
use crate::rules::snapshots::choose;

pub(crate) async fn restore(context: &Context, name: &str, force: bool) -> Result<()> {
    vault::ability(context)?;
    // Which one is `before-restore` depends on how a restore that was cut short ends.
    let old = settle::look(context).await?.container;
    let record = choose(&vault::list(context).await?, Some(name))?.record.clone();
    let recipe = recipe_from(context, old.as_ref(), &record).await?;
    let origin = record.origin(recipe.spec.workspace_mount().is_none());
    let (has_workspace, has_system) = (origin.workspace, origin.system);
    let plan = Replacement::from_snapshot(
        context,
        old.as_ref(),
        recipe,
        Cause::Restore { force },
        origin,
    )?;
    job_ids::collect(context).await;
    open::open(context, Intent::Replace(plan.into())).await?.connection.close().await;
    if !has_system {
        context.notifier.warn(format!(
            "the snapshot has no system, so all files outside {WORKSPACE} are the image's again"
        ));
    }
    if !has_workspace {
        context.notifier.warn(format!("{WORKSPACE} is left as it is, as it is or was a mount"));
    }
    Ok(())
}

/// The task's recipe, but for the image, which is the one beneath the snapshot's system.
pub(super) async fn recipe_from(
    context: &Context,
    container: Option<&Instance>,
    snapshot: &SnapshotRecord,
) -> Result<Recipe> {
    let (mut recipe, earlier) = match container {
        Some(it) => reconcile::unchanged(context, it).await.map(|it| (it.clone(), Some(it)))?,
        None => {
            let recalled = remember::recall(context).await?.map(|it| it.recipe);
            (recipe::to_create(&context.settings, recalled.as_ref()), recalled)
        }
    };
    let adopt_image = |recipe: &mut Recipe| {
        let Some(system) = snapshot.system.clone() else { return };
        let spec = &mut recipe.spec;
        recipe.sticky.extend((spec.image != system.image).then_some(Field::Image));
        recipe.sticky.extend((spec.platform != system.platform).then_some(Field::Platform));
        if spec.image != system.image {
            spec.project = system.project;
        }
        (spec.image, spec.platform) = (system.image, system.platform);
    };
    adopt_image(&mut recipe);
    if container.is_none() || snapshot.system.is_none() {
        let reading = Reading::After(earlier.as_ref().map(|it| &it.spec));
        complete(context, &mut recipe, reading).await?;
        adopt_image(&mut recipe);
    }
    trial::check(context, &recipe.spec).await.and(Ok(recipe))
}
