//! Creates a container, and starts it.

use std::path::PathBuf;

use staybox_protocol::layout::{Mode, ServeArgs};

use super::complete::{Reading, complete};
use super::fill;
use super::job_ids;
use super::mounts::check_mounts;
use super::remember;
use super::start::{self, Boot};
use super::target::{LOOK_AGAIN, Progress, Target};
use super::vault::own_workspace;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::guest_binary;
use crate::engine::{Blueprint, Creation, Description};
use crate::model::foreign;
use crate::model::instance::{Instance, Kind, outgoing_name};
use crate::model::labels::{ContainerRecord, Predecessor, Record};
use crate::model::recipe::Recipe;
use crate::model::snapshot::Origin;
use crate::store::state_directory;

/// What to create.
#[derive(Clone)]
pub(super) struct Order<'a> {
    pub recipe: &'a Recipe,
    pub replaces: Option<Predecessor>,
    /// Whether an engine that pulls for itself should not use its copy of the image.
    pub fresh_image: bool,
    pub origin: Option<Origin>,
}

impl<'a> Order<'a> {
    pub fn of(recipe: &'a Recipe) -> Self {
        Self { recipe, replaces: None, fresh_image: false, origin: None }
    }
}

/// The same as [`create_completed`], for a recipe that has yet to be completed.
pub(super) async fn create(target: &Target<'_>, order: Order<'_>) -> Result<Progress> {
    let (context, mut recipe) = (target.context, order.recipe.clone());
    let earlier = match recipe.spec.project.is_some() && !target.is_ephemeral() {
        true => remember::recall(context).await?.map(|record| record.recipe.spec),
        false => None,
    };
    let _image = complete(context, &mut recipe, Reading::After(earlier.as_ref())).await?;
    create_completed(target, Order { recipe: &recipe, ..order }).await
}

/// If the container will not start, it is removed again.
pub(super) async fn create_completed(target: &Target<'_>, order: Order<'_>) -> Result<Progress> {
    let context = target.context;
    context.settings.check_usable()?;
    let engine = context.engine.describe().await?;
    engine.architecture.as_deref().map(guest_binary::for_machine).transpose()?;
    super::gateway::check(context, &order.recipe.spec)?;
    check_mounts(context, &order.recipe.spec).await?;
    let mut record = ContainerRecord {
        ephemeral: target.is_ephemeral(),
        recipe: order.recipe.clone(),
        host_mount: share_guest(target, &engine),
        replaces: order.replaces,
        origin: order.origin,
    };
    // Twice at most: with the guest in the host's directory, and then with it uploaded.
    loop {
        let container = match post(target, &record, &engine, order.fresh_image).await? {
            Creation::Created(container) => *container,
            Creation::HostMountMissing if record.host_mount.take().is_some() => continue,
            Creation::NameTaken | Creation::HostMountMissing => return LOOK_AGAIN,
            Creation::ImageMissing => {
                let image = &record.recipe.spec.image;
                let message = format!("the image {image} is still missing after its pull");
                return Err(Error::new(ErrorKind::Image, message));
            }
        };
        let fresh = Instance {
            container,
            identity: context.settings.identity.clone(),
            kind: if record.ephemeral { Kind::Ephemeral } else { Kind::Persistent },
            record: Some(record.clone()),
        };
        if record.replaces.is_none() && has_outgoing(target).await? {
            // The name was free only because a replacement, begun since the look, had freed it.
            return LOOK_AGAIN;
        }
        match start::boot(target, &fresh).await {
            Ok(Boot::Done(progress)) => return Ok(progress),
            // A security module may forbid running the guest from the host's directory.
            Ok(Boot::Broken(_)) if record.host_mount.take().is_some() => {
                fill::remove_unstarted(target, &fresh).await?;
            }
            Ok(Boot::Broken(error)) | Err(error) => {
                return Err(start::clear_away(target, &fresh, error).await);
            }
        }
    }
}

/// The directory to run the guest from, where the link can be had.
fn share_guest(target: &Target<'_>, engine: &Description) -> Option<PathBuf> {
    if !engine.local || target.context.settings.bridge_only {
        return None;
    }
    let shared = target.directory.shared();
    state_directory::share(&shared, engine.brings_guest)
        .inspect_err(|error| tracing::debug!("no link through {}: {error}", shared.display()))
        .ok()
        .map(|()| shared)
}

/// Asks the engine for the container, pulling its image if need be.
async fn post(
    target: &Target<'_>,
    record: &ContainerRecord,
    engine: &Description,
    fresh_image: bool,
) -> Result<Creation> {
    let (context, name) = (target.context, &target.name);
    let (identity, spec) = (&context.settings.identity, &record.recipe.spec);
    let mut labels = Record::new(name, identity, Some(record.clone())).to_labels();
    if context.settings.foreign.is_some() {
        labels.extend(foreign::labels(identity));
    }
    let owns_workspace = spec.workspace_mount().is_none();
    let workspace = (owns_workspace && !record.ephemeral).then(|| own_workspace(context));
    let blueprint = Blueprint {
        name,
        labels: &labels,
        spec,
        workspace: workspace.as_ref(),
        serve: ServeArgs {
            mode: if record.ephemeral { Mode::Ephemeral } else { Mode::Persistent },
            owns_workspace,
            last_job_id: job_ids::of(context).last(),
            ..context.serve_args(spec, engine)
        },
        host_mount: record.host_mount.as_deref(),
        fresh_image,
        origin: record.origin.as_ref(),
    };
    match context.engine.create(&blueprint, &context.notifier).await? {
        Creation::ImageMissing => context.fetch_image(spec, true).await?,
        creation => return Ok(creation),
    }
    context.engine.create(&blueprint, &context.notifier).await
}

async fn has_outgoing(target: &Target<'_>) -> Result<bool> {
    let engine = &target.context.engine;
    if target.is_ephemeral() || engine.renaming().is_none() {
        return Ok(false);
    }
    Ok(engine.find(&outgoing_name(&target.name)).await?.is_some_and(|it| !it.is_going()))
}
