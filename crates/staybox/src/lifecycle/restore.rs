//! Puts a snapshot's files back. The task keeps the settings that it has now.

use staybox_protocol::layout::WORKSPACE;

use super::complete::{Reading, complete};
use super::context::Context;
use super::open::{self, Intent};
use super::replace::{Cause, Replacement};
use super::settle::{self, Settled};
use super::target::Target;
use super::vault::{self, Vault};
use super::{job_ids, reconcile, remember, trial};
use crate::base::error::Result;
use crate::model::instance::Instance;
use crate::model::recipe::Recipe;
use crate::model::snapshot::{Origin, SnapshotRecord};
use crate::model::spec::Field;
use crate::rules::recipe;
use crate::rules::snapshots::choose;

pub(crate) async fn restore(context: &Context, name: &str, force: bool) -> Result<()> {
    vault::ability(context)?;
    context.settings.check_usable()?;
    // Which one is `before-restore` depends on how a restore that was cut short ends.
    let (settled, target) = (settle::look(context).await?, Target::persistent(context));
    let (plan, Origin { system: has_system, workspace: has_workspace, .. }) =
        match prepare(&target, &settled, name, force).await {
            Ok(prepared) => prepared,
            Err(error) => return target.release(Err(error)).await,
        };
    job_ids::collect(context).await;
    open::open_target(target, Intent::Replace(plan.into())).await?.connection.close().await;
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

async fn prepare(
    target: &Target<'_>,
    settled: &Settled,
    name: &str,
    force: bool,
) -> Result<(Replacement, Origin)> {
    let (context, old) = (target.context, settled.container.as_ref());
    let record = if old.is_some() {
        // The vault lists the snapshots anyway, and so none can go between the choice and its use.
        target.lock().await;
        let mut slot = target.vault.lock().await;
        let vault = slot.insert(Vault::hold(context, settled.has_workspace).await?);
        choose(vault.snapshots(), Some(name))?.record.clone()
    } else {
        choose(&vault::list(context).await?, Some(name))?.record.clone()
    };
    let recipe = recipe_from(context, old, &record).await?;
    let has_workspace = recipe.spec.workspace_mount().is_none();
    if has_workspace != settled.has_workspace {
        // The project's file has changed that, so another worker is needed.
        target.release(Ok(())).await?;
    }
    let (cause, origin) = (Cause::Restore { force }, record.origin(has_workspace));
    Ok((Replacement::from_snapshot(context, old, recipe, cause, origin.clone())?, origin))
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
