//! Creates a container.

use std::path::PathBuf;

use staybox_protocol::layout::{Mode, ServeArgs, WORKSPACE};

use super::start::Boot;
use super::{Intent, LOOK_AGAIN, Opening, Progress, check_mounts};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::{Blueprint, Creation, Description};
use crate::lifecycle::context::host_user;
use crate::model::container::{Container, Workspace};
use crate::model::foreign;
use crate::model::instance::{Instance, Kind};
use crate::model::labels::{ContainerRecord, Record};
use crate::model::recipe::Recipe;
use crate::model::spec::{Field, HOST_USER, Spec};
use crate::rules::drift;
use crate::store::state_directory;

impl Opening<'_> {
    pub(super) async fn create(&mut self) -> Result<Progress> {
        let context = self.context;
        let engine = context.engine.describe().await?;
        check_architecture(&engine)?;
        let recipe = self.recipe_to_create();
        check_mounts(context, &recipe.spec).await?;

        let record = ContainerRecord {
            ephemeral: !context.settings.persistent,
            host_mount: self.prepare_host_mount(&engine),
            recipe,
        };
        let Some(container) = self.create_container(&record, &engine).await? else {
            return LOOK_AGAIN;
        };
        self.reconciled = Some((container.id.clone(), record.recipe.clone()));
        let fresh = Instance {
            container,
            identity: context.settings.identity.clone(),
            kind: if record.ephemeral { Kind::Ephemeral } else { Kind::Persistent },
            record: Some(record),
        };
        match self.boot(&fresh, true).await {
            Ok(Boot::Done(progress)) => Ok(progress),
            // A security module may forbid running the guest from the host's directory.
            Ok(Boot::Broken(_)) if !self.upload_guest && fresh.host_mount().is_some() => {
                self.upload_guest = true;
                context.engine.remove(&fresh.container, false).await.and(LOOK_AGAIN)
            }
            Ok(Boot::Broken(error)) | Err(error) => Err(self.clear_away(&fresh, error).await),
        }
    }

    fn recipe_to_create(&self) -> Recipe {
        let settings = &self.context.settings;
        let earlier = self.inherited.clone().or_else(|| Some(self.directory.memo()?.recipe));
        let mut recipe = drift::asked(&settings.spec, &settings.flagged, earlier.as_ref());
        if settings.command_user.is_some() && recipe.sticky.insert(Field::User) {
            recipe.spec.user.clone_from(&settings.command_user);
        }
        recipe
    }

    /// The directory to run the guest from, where the link can be had.
    fn prepare_host_mount(&self, engine: &Description) -> Option<PathBuf> {
        if !engine.local || self.upload_guest || self.context.settings.bridge_only {
            return None;
        }
        let shared = self.directory.shared();
        state_directory::share_guest(&shared)
            .inspect_err(|error| tracing::debug!("no link through {}: {error}", shared.display()))
            .ok()
            .map(|()| shared)
    }

    /// `None` if things have changed since the look.
    async fn create_container(
        &mut self,
        container: &ContainerRecord,
        engine: &Description,
    ) -> Result<Option<Container>> {
        let context = self.context;
        let (identity, spec) = (&context.settings.identity, &container.recipe.spec);
        let mut labels = Record::new(&self.name, identity, Some(container.clone())).to_labels();
        if context.settings.foreign.is_some() {
            labels.extend(foreign::labels(identity));
        }
        let owns_workspace = !spec.mounts.iter().any(|mount| mount.target == WORKSPACE);
        let workspace = (owns_workspace && !container.ephemeral).then(|| Workspace {
            name: self.name.clone(),
            labels: Record::new(&self.name, identity, None).to_labels(),
        });
        let blueprint = Blueprint {
            name: &self.name,
            labels: &labels,
            spec,
            workspace: workspace.as_ref(),
            serve: ServeArgs {
                mode: if container.ephemeral { Mode::Ephemeral } else { Mode::Persistent },
                owns_workspace,
                ..self.serve_args(spec, engine)
            },
            host_mount: container.host_mount.as_deref(),
            fresh_image: matches!(self.intent, Intent::Reset { fresh_image: true, .. }),
        };
        let mut creation = context.engine.create(&blueprint, &context.notifier).await?;
        if matches!(creation, Creation::ImageMissing) {
            context.fetch_image(&spec.image, true).await?;
            self.backoff.renew();
            creation = context.engine.create(&blueprint, &context.notifier).await?;
        }
        match creation {
            Creation::Created(container) => return Ok(Some(*container)),
            Creation::NameTaken => {}
            Creation::HostMountMissing => self.upload_guest = true,
            Creation::ImageMissing => {
                let message = format!("the image {} is still missing after its pull", spec.image);
                return Err(Error::new(ErrorKind::Image, message));
            }
        }
        Ok(None)
    }

    pub(super) fn serve_args(&self, spec: &Spec, engine: &Description) -> ServeArgs {
        let resolve =
            |user: &String| if user == HOST_USER { host_user(engine) } else { user.clone() };
        let user = spec.user.as_ref().map(resolve);
        ServeArgs { idle: self.context.idle_policy(), user, ..ServeArgs::default() }
    }

    pub(super) async fn ensure_image(&mut self, image: &str) -> Result<()> {
        self.context.fetch_image(image, false).await?;
        self.backoff.renew();
        Ok(())
    }

    /// Removes a container that never ran, so that failures do not pile up. Returns `error`.
    pub(super) async fn clear_away(&self, failed: &Instance, error: Error) -> Error {
        let engine = &self.context.engine;
        // A stuck engine would only keep the caller waiting again; the sweep will see to it.
        let is_stuck = error.kind() == ErrorKind::TimedOut && engine.sleeping().is_some();
        if is_stuck || error.kind() == ErrorKind::EngineUnreachable {
            return error;
        }
        let remove = async {
            match engine.refresh(&failed.container).await? {
                Some(container) => engine.remove(&container, false).await.map(drop),
                None => Ok(()),
            }
        };
        match remove.await {
            Ok(()) => error,
            Err(cleanup) => error.and_cleanup_failed(&cleanup),
        }
    }
}

pub(crate) fn check_architecture(engine: &Description) -> Result<()> {
    let ours = std::env::consts::ARCH;
    match engine.architecture.as_deref() {
        Some(theirs) if theirs != ours => Err(Error::new(
            ErrorKind::Unsupported,
            format!("the engine runs on {theirs}, and this build's guest is for {ours}"),
        )
        .with_hint(format!("use a staybox built for {theirs}"))),
        _ => Ok(()),
    }
}
