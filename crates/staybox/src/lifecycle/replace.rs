//! Replaces a task's container, as one transaction.
//!
//! 1. Check the new recipe, with a trial sandbox.
//! 2. Stop the old container, and rename it to `<name>-outgoing`.
//! 3. Create the new one, whose label names the old, and greet it.
//! 4. Remove the old one.
//!
//! A failure renames the old one back. After a kill the engine shows how far it came, and the next
//! open, on any host, goes back from step 2 or on from step 3.
//!
//! A restore and an update save the old container's files once it has stopped, and make the new one
//! from a snapshot. `fill` sees to the workspace.
//!
//! A container cannot be set aside if the engine cannot rename, or if its workspace is to be
//! purged. It is then removed after the check, and the task's record holds what is left to do.

use staybox_protocol::StopWhen;

use super::build::Reservation;
use super::capture::{self, Subject};
use super::complete::{Reading, complete};
use super::context::Context;
use super::create::{Order, create_completed};
use super::target::{LOOK_AGAIN, Progress, Target};
use super::vault::Vault;
use super::{fill, find, remember, remove, stop, trial};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::container::{Container, Phase};
use crate::model::instance::{Instance, aside_name, outgoing_name};
use crate::model::labels::Predecessor;
use crate::model::recipe::Recipe;
use crate::model::snapshot::{BEFORE_RESTORE, Origin};
use crate::model::spec::Spec;
use crate::store::data_directory::Pending;

/// Why a container is replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Reset(Reset),
    /// It is not as asked, and only goes if nobody is using it.
    Drift,
    /// It will not start. It is kept for a while, for its files.
    Broken,
    /// Another process began it, and was killed.
    Resumed,
    /// Its settings change, and its files stay.
    Update {
        force: bool,
    },
    /// The same, but unasked, and so only if nobody is using it.
    DriftUpdate,
    Restore {
        force: bool,
    },
    /// There must be none to replace.
    Fork,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reset {
    pub force: bool,
    pub purge: bool,
    pub pull: bool,
}

/// A replacement that has been checked, and may take several steps.
pub(crate) struct Replacement {
    pub(super) cause: Cause,
    recipe: Recipe,
    /// The snapshot that the new container is made from.
    origin: Option<Origin>,
    /// The id of the container that was there when it began.
    old: Option<String>,
    must_purge: bool,
    _image: Option<Reservation>,
}

impl Replacement {
    pub(super) async fn check(
        context: &Context,
        old: Option<&Instance>,
        mut recipe: Recipe,
        cause: Cause,
    ) -> Result<Self> {
        let Reset { purge, pull, .. } = cause.options();
        let has = old.and_then(|old| remember::recipe_of(context, old));
        if let (Cause::Update { .. } | Cause::DriftUpdate, Some((old, has))) =
            (cause, old.zip(has.as_ref()))
        {
            return Self::check_update(context, old, &has.spec, recipe, cause).await;
        }
        let reading = match cause {
            Cause::Reset(_) => Reading::Reset { pull },
            _ => Reading::After(has.as_ref().map(|it| &it.spec)),
        };
        let _image = complete(context, &mut recipe, reading).await?;
        let spec = &recipe.spec;
        trial::check(context, spec).await?;
        // A project's image has just been fetched, or built.
        context.fetch_image(spec, pull && spec.project.is_none()).await?;
        let has = has.as_ref().map(|has| &has.spec);
        // Where there may be no room for two, the same spec is taken to work again.
        let is_proven = context.engine.renaming().is_none() && has == Some(spec) && !pull;
        let is_at_stake = purge || (cause != Cause::Broken && old.is_some_and(Instance::has_run));
        if is_at_stake && !is_proven {
            let running = has.filter(|_| old.is_some_and(Instance::is_live));
            trial::run(context, spec, running, pull).await?;
        }
        Ok(Self {
            cause,
            recipe,
            origin: None,
            old: old.map(|it| it.container.id.clone()),
            must_purge: purge,
            _image,
        })
    }

    async fn check_update(
        context: &Context,
        old: &Instance,
        has: &Spec,
        mut recipe: Recipe,
        cause: Cause,
    ) -> Result<Self> {
        check_all_is_saved(context, old, cause)?;
        if recipe.spec.project.as_ref().map(|it| &it.path)
            != has.project.as_ref().map(|it| &it.path)
        {
            recipe.spec.project.clone_from(&has.project);
        }
        let _image = complete(context, &mut recipe, Reading::After(Some(has))).await?;
        (recipe.spec.image, recipe.spec.platform) = (has.image.clone(), has.platform.clone());
        trial::check(context, &recipe.spec).await?;
        // All but the user, whom only the saved system may know, is tried while processes still run.
        if let Some(images) = context.engine.images()
            && images.has_image(&has.image, has.platform.as_deref()).await?
        {
            let spec = Spec { user: Some("0".to_owned()), ..recipe.spec.clone() };
            trial::run(context, &spec, Some(has).filter(|_| old.is_live()), false).await?;
        }
        let old = Some(old.container.id.clone());
        Ok(Self { cause, recipe, origin: None, old, must_purge: false, _image })
    }

    /// A restore or a fork, for a recipe that is complete.
    pub(super) fn from_snapshot(
        context: &Context,
        old: Option<&Instance>,
        recipe: Recipe,
        cause: Cause,
        origin: Origin,
    ) -> Result<Self> {
        old.map_or(Ok(()), |old| check_all_is_saved(context, old, cause))?;
        let old = old.map(|it| it.container.id.clone());
        Ok(Self { cause, recipe, origin: Some(origin), old, must_purge: false, _image: None })
    }

    /// What is left of one that was killed after it had removed the old container.
    pub(super) fn resume(Pending { recipe, purge }: Pending) -> Self {
        Self {
            cause: Cause::Resumed,
            recipe,
            origin: None,
            old: None,
            must_purge: purge,
            _image: None,
        }
    }

    /// Whether this container, which holds the name, has yet to go. One that somebody else has
    /// just made is good enough for all but a reset that asks for something else.
    pub(super) fn is_aimed_at(&self, it: &Instance) -> bool {
        let is_as_asked = it.record.as_ref().is_some_and(|record| record.recipe == self.recipe);
        self.old.as_ref() == Some(&it.container.id)
            || matches!(self.cause, Cause::Reset(_)) && (self.must_purge || !is_as_asked)
            || matches!(self.cause, Cause::Restore { .. } | Cause::Fork)
                && it.origin() != self.origin.as_ref()
    }

    pub(super) async fn replace(
        &mut self,
        target: &Target<'_>,
        old: &Instance,
    ) -> Result<Progress> {
        let (context, engine) = (target.context, &*target.context.engine);
        let is_another = self.old.as_ref() != Some(&old.container.id);
        match self.cause {
            Cause::Fork => return Err(name_in_use(&old.identity.task)),
            Cause::Restore { .. } if is_another => return Err(capture::changed_meanwhile()),
            _ if self.cause.saves_files() => {
                capture::check_saveable(context, old).await?;
                // Processes go on for as long as it takes to get the vault.
                self.hold_vault(target).await?;
            }
            _ => {}
        }
        match self.cause {
            cause if cause.options().force && old.is_live() => engine.stop(&old.container).await?,
            cause if cause.needs_it_unused() => {
                stop::ask_to_stop(context, old, StopWhen::Unused).await?
            }
            _ => stop::ask_to_stop(context, old, StopWhen::NoCommands).await?,
        }
        let keep = self.cause == Cause::Broken;
        let replaces = Some(Predecessor { id: old.container.id.clone(), keep });
        if old.record.is_none() && !self.must_purge {
            // A foreign one does not hold the name, so it can stay where it is.
            let progress = create_completed(target, self.order(replaces)).await?;
            if !keep && matches!(progress, Progress::Greeted(..)) {
                stop::remove(engine, &old.container, false).await?;
            }
            return Ok(progress);
        }
        let Some(renaming) = engine.renaming().filter(|_| old.has_run() && !self.must_purge) else {
            return self.remove_and_create(target, old).await;
        };
        let mut saved = None;
        if self.cause.saves_files() {
            saved = engine.refresh(&old.container).await?;
            self.save_files(target, Some(old)).await?;
        }
        if !renaming.rename(&old.container, &outgoing_name(&target.name)).await? {
            return LOOK_AGAIN;
        }
        let create_if_stopped = async {
            if let Some(saved) = &saved
                && !capture::has_rested(context, saved).await?
            {
                return LOOK_AGAIN;
            }
            // A running container can be renamed too, and someone may just have woken this one.
            match engine.refresh(&old.container).await?.map(|now| now.phase) {
                Some(Phase::Running | Phase::Paused | Phase::Unsettled) => LOOK_AGAIN,
                _ => create_completed(target, self.order(replaces)).await,
            }
        };
        // Whoever sees an outgoing container deals with it, so the open does the rest.
        match create_if_stopped.await {
            Err(error) => Err(error.after_cleanup(put_back(target, &old.container).await)),
            progress => progress,
        }
    }

    /// Whether a workspace is saved and put back.
    fn restores_workspace(&self) -> bool {
        matches!(self.cause, Cause::Restore { .. }) && self.recipe.spec.workspace_mount().is_none()
    }

    async fn hold_vault(&self, target: &Target<'_>) -> Result<()> {
        let mut slot = target.vault.lock().await;
        if slot.is_none() {
            *slot = Some(Vault::hold(target.context, self.restores_workspace()).await?);
        }
        Ok(())
    }

    /// Saves what is about to be replaced: for a restore to be undone by, or for an update to use.
    async fn save_files(&mut self, target: &Target<'_>, old: Option<&Instance>) -> Result<()> {
        self.hold_vault(target).await?;
        let (mut slot, is_restore) =
            (target.vault.lock().await, matches!(self.cause, Cause::Restore { .. }));
        let Some(vault) = slot.as_mut() else { return Ok(()) };
        let name = if is_restore { BEFORE_RESTORE } else { "" };
        let subject = Subject { name, container: old, workspace: self.restores_workspace() };
        let draft = capture::as_it_is(vault, subject).await?;
        if let Some(origin) = self.origin.as_mut().filter(|_| is_restore) {
            origin.undo = Some(draft.id);
            return Ok(());
        }
        let user = old.and_then(|old| old.record.as_ref()?.recipe.spec.user.as_ref());
        if user != self.recipe.spec.user.as_ref() {
            trial::run_on(target.context, &self.recipe.spec, draft.origin(false)).await?;
        }
        self.origin = Some(draft.origin(false));
        Ok(())
    }

    async fn remove_and_create(&mut self, target: &Target<'_>, old: &Instance) -> Result<Progress> {
        let context = target.context;
        if fill::pending(old).is_some() {
            return fill::remove_unstarted(target, old).await.and(LOOK_AGAIN);
        }
        let pending = Pending { recipe: self.recipe.clone(), purge: self.must_purge };
        remember::before_removal(context, old, Some(pending)).await?;
        let removed = async {
            let Some(now) = context.engine.refresh(&old.container).await? else { return Ok(true) };
            stop::remove(&*context.engine, &now, self.cause.options().force).await
        };
        match removed.await? {
            true => self.create(target).await,
            // Someone has woken it, and may yet have the reset refused.
            false => remember::before_removal(context, old, None).await.and(LOOK_AGAIN),
        }
    }

    /// The last step, when no container holds the name.
    pub(super) async fn create(&mut self, target: &Target<'_>) -> Result<Progress> {
        if matches!(self.cause, Cause::Restore { .. }) {
            self.save_files(target, None).await?;
        }
        if self.must_purge {
            target.release(Ok(())).await?;
            remove::leftovers(target.context, true).await?;
            self.must_purge = false;
        }
        if self.cause == Cause::Resumed {
            // The project's variables were in no record.
            let earlier = self.recipe.spec.clone();
            let completed =
                complete(target.context, &mut self.recipe, Reading::After(Some(&earlier)));
            self._image = completed.await?;
        }
        create_completed(target, self.order(None)).await
    }

    fn order(&self, replaces: Option<Predecessor>) -> Order<'_> {
        let (fresh_image, origin) = (self.cause.options().pull, self.origin.clone());
        Order { recipe: &self.recipe, replaces, fresh_image, origin }
    }
}

impl Cause {
    fn options(self) -> Reset {
        match self {
            Self::Reset(options) => options,
            Self::Update { force } | Self::Restore { force } => Reset { force, ..Reset::default() },
            _ => Reset::default(),
        }
    }

    /// Whether the caller wants the new container, and would not make do with the old.
    pub fn is_asked_for(self) -> bool {
        matches!(self, Self::Reset(_) | Self::Update { .. } | Self::Restore { .. } | Self::Fork)
    }

    pub fn needs_it_unused(self) -> bool {
        matches!(self, Self::Drift | Self::DriftUpdate)
    }

    fn saves_files(self) -> bool {
        matches!(self, Self::Update { .. } | Self::DriftUpdate | Self::Restore { .. })
    }
}

/// Fails if the container has files that would go with it, although it is saved first.
fn check_all_is_saved(context: &Context, old: &Instance, cause: Cause) -> Result<()> {
    let unsaved = capture::unsaved(context, old).join(", ");
    if unsaved.is_empty() || cause.options().force {
        return Ok(());
    }
    let message = printable(&format!(
        "the files in {unsaved} would be lost: no snapshot holds an image's own volumes"
    ));
    Err(Error::new(ErrorKind::Unsupported, message)
        .with_hint("copy out what you need, and use --force"))
}

pub(super) fn name_in_use(task: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("there is a task {} already", printable(task)))
        .with_hint("choose another name, or `staybox rm --purge` that task first")
}

/// Gives an outgoing container its name back, if that is free.
pub(super) async fn put_back(target: &Target<'_>, outgoing: &Container) -> Result<()> {
    let Some(renaming) = target.context.engine.renaming() else { return Ok(()) };
    renaming.rename(outgoing, &target.name).await.map(drop)
}

/// Ends a replacement whose new container has greeted us: the old one must never come back.
/// `seen` was outgoing before the greeting. Returns the name under which it is kept, if it is.
pub(super) async fn finish(
    target: &Target<'_>,
    new: &Instance,
    seen: Option<&Instance>,
) -> Result<Option<String>> {
    let context = target.context;
    // Any other belongs to a replacement that has begun since.
    let is_superseded = |old: &Instance| {
        new.predecessor(old).is_some() || seen.is_some_and(|it| it.container.id == old.container.id)
    };
    let Some(outgoing) = &find::outgoing(context, &target.name).await?.filter(is_superseded) else {
        return Ok(None);
    };
    let remove = async {
        stop::ask_to_stop(context, outgoing, StopWhen::NoCommands).await?;
        stop::remove(&*context.engine, &outgoing.container, false).await
    };
    if new.predecessor(outgoing).is_some_and(|it| !it.keep) && matches!(remove.await, Ok(true)) {
        return Ok(None);
    }
    set_aside(target, &outgoing.container).await
}

/// Leaves a container to the reaper, under the name that this returns.
pub(super) async fn set_aside(
    target: &Target<'_>,
    container: &Container,
) -> Result<Option<String>> {
    let engine = &target.context.engine;
    let Some(renaming) = engine.renaming() else { return Ok(None) };
    let now = engine.now().await?;
    // Another may have been set aside within this second.
    for time in now.series(jiff::Span::new().seconds(1)).take(8) {
        let name = aside_name(&target.name, time);
        if renaming.rename(container, &name).await? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
