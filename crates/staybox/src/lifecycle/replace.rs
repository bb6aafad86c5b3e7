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
//! A container cannot be set aside if the engine cannot rename, or if its workspace is to be
//! purged. It is then removed after the check, and the data directory holds what is left to do.

use staybox_protocol::StopWhen;

use super::build::Reservation;
use super::complete::{Reading, complete};
use super::context::Context;
use super::create::{Order, create_completed};
use super::target::{LOOK_AGAIN, Progress, Target};
use super::{find, remember, remove, stop, trial};
use crate::base::error::Result;
use crate::model::container::{Container, Phase};
use crate::model::instance::{Instance, aside_name, outgoing_name};
use crate::model::labels::Predecessor;
use crate::model::recipe::Recipe;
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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reset {
    pub force: bool,
    pub purge: bool,
    pub pull: bool,
}

/// A replacement that has been checked, and may take several steps.
pub(super) struct Replacement {
    pub cause: Cause,
    pub recipe: Recipe,
    /// The id of the container that was there when it began.
    old: Option<String>,
    must_purge: bool,
    _image: Option<Reservation>,
}

impl Replacement {
    pub async fn check(
        context: &Context,
        old: Option<&Instance>,
        mut recipe: Recipe,
        cause: Cause,
    ) -> Result<Self> {
        let Reset { purge, pull, .. } = cause.options();
        let has = old.and_then(|old| remember::recipe_of(context, old));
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
            old: old.map(|it| it.container.id.clone()),
            must_purge: purge,
            _image,
        })
    }

    /// What is left of one that was killed after it had removed the old container.
    pub fn resume(Pending { recipe, purge }: Pending) -> Self {
        Self { cause: Cause::Resumed, recipe, old: None, must_purge: purge, _image: None }
    }

    /// Whether this container, which holds the name, has yet to go. One that somebody else has
    /// just made is good enough for all but a reset that asks for something else.
    pub fn is_aimed_at(&self, it: &Instance) -> bool {
        let is_as_asked = it.record.as_ref().is_some_and(|record| record.recipe == self.recipe);
        self.old.as_ref() == Some(&it.container.id)
            || matches!(self.cause, Cause::Reset(_)) && (self.must_purge || !is_as_asked)
    }

    pub async fn replace(&mut self, target: &Target<'_>, old: &Instance) -> Result<Progress> {
        let (context, engine) = (target.context, &*target.context.engine);
        match self.cause {
            Cause::Reset(Reset { force: true, .. }) if old.is_live() => {
                engine.stop(&old.container).await?
            }
            Cause::Drift => stop::ask_to_stop(context, old, StopWhen::Unused).await?,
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
        if !renaming.rename(&old.container, &outgoing_name(&target.name)).await? {
            return LOOK_AGAIN;
        }
        let create_if_stopped = async {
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

    async fn remove_and_create(&mut self, target: &Target<'_>, old: &Instance) -> Result<Progress> {
        let context = target.context;
        let pending = Pending { recipe: self.recipe.clone(), purge: self.must_purge };
        remember::before_removal(context, old, Some(pending)).await?;
        let removed = async {
            let Some(now) = context.engine.refresh(&old.container).await? else { return Ok(true) };
            stop::remove(&*context.engine, &now, self.cause.options().force).await
        };
        match removed.await? {
            true => self.create(target).await,
            false => LOOK_AGAIN,
        }
    }

    /// The last step, when no container holds the name.
    pub async fn create(&mut self, target: &Target<'_>) -> Result<Progress> {
        if self.must_purge {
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
        Order { recipe: &self.recipe, replaces, fresh_image: self.cause.options().pull }
    }
}

impl Cause {
    fn options(self) -> Reset {
        match self {
            Self::Reset(options) => options,
            Self::Drift | Self::Broken | Self::Resumed => Reset::default(),
        }
    }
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
