//! The loop of an open: look at the engine, decide, act, and look again.

use jiff::Timestamp;

use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::wait::{Backoff, DEADLINE};
use crate::lifecycle::attach::attach;
use crate::lifecycle::create::{Order, create};
use crate::lifecycle::reconcile::{Reconciler, Verdict};
use crate::lifecycle::replace::{self, Cause, Replacement, Reset};
use crate::lifecycle::start::{self, Boot};
use crate::lifecycle::target::{LOOK_AGAIN, Progress, Target};
use crate::lifecycle::{fill, find, remember};
use crate::model::instance::{Instance, Kind};
use crate::model::recipe::Recipe;
use crate::rules::open::{Step, decide};
use crate::rules::recipe;
use crate::transport::connection::Connection;

pub(super) struct Outcome {
    pub instance: Instance,
    pub connection: Connection,
    /// What the container now is.
    pub recipe: Recipe,
    pub started: bool,
    /// The id of the container that this open replaced or found gone, and when that was there.
    pub replaced: Option<(String, Timestamp)>,
}

/// What one step leaves to the next.
struct Steps<'a> {
    target: &'a Target<'a>,
    reconciler: Reconciler<'a>,
    /// Until it has been checked, and so become the `replacement`.
    reset: Option<Reset>,
    may_create: bool,
    replacement: Option<Replacement>,
    /// Whether it has tried to finish a replacement of another process's.
    has_resumed: bool,
    /// The id of the container whose drift has been dealt with, and what it now is.
    accepted: Option<(String, Recipe)>,
    /// The id of the last container that would not start, and why.
    failed_start: Option<(String, Error)>,
    started: bool,
    replaced: Option<(String, Timestamp)>,
}

pub(super) async fn run(
    target: &Target<'_>,
    reconciler: Reconciler<'_>,
    reset: Option<Reset>,
    replacement: Option<Replacement>,
    may_create: bool,
) -> Result<Outcome> {
    let mut steps = Steps {
        target,
        reconciler,
        reset,
        may_create,
        replacement,
        has_resumed: false,
        accepted: None,
        failed_start: None,
        started: false,
        replaced: None,
    };
    let (mut backoff, mut last_reason) = (Backoff::new(DEADLINE), None);
    loop {
        let had_started = steps.started;
        match steps.take_one().await? {
            Progress::Greeted(it, connection) => return Ok(steps.outcome(*it, connection)),
            Progress::LookAgain(reason) => last_reason = reason.or(last_reason),
        }
        // A pull or a pod's start may take minutes. Only once: a guest that keeps exiting is no progress.
        if steps.started && !had_started {
            backoff.renew();
        }
        if !backoff.pause().await {
            return Err(last_reason.unwrap_or_else(|| never_settled(target)));
        }
    }
}

impl Steps<'_> {
    async fn take_one(&mut self) -> Result<Progress> {
        let (target, context) = (self.target, self.target.context);
        let looking = find::look(context, &target.name, !target.is_ephemeral());
        // Most steps need the description, and the engine remembers it once it has been asked.
        let (found, _) = tokio::try_join!(looking, context.engine.describe())?;
        let (step, reason) = match found.as_slice() {
            // Only this open knows the name, so it made this one, and lost it before its hello.
            [it] if it.kind == Kind::Ephemeral => (Step::Discard(it), "replace it"),
            found => decide(found, context.engine.sleeping().is_some()),
        };
        tracing::debug!("{}: {reason}", target.name);
        let outgoing = found.iter().find(|it| it.kind == Kind::Outgoing);
        let progress = match step {
            Step::Wait(_) => return LOOK_AGAIN,
            Step::PutBack(it) => {
                return replace::put_back(target, &it.container).await.and(LOOK_AGAIN);
            }
            Step::Discard(it) => return self.discard(it).await,
            Step::Create => self.create().await?,
            Step::Attach(it) | Step::Unpause(it) | Step::Start(it) => {
                self.use_or_replace(it, step, outgoing).await?
            }
        };
        if let Progress::Greeted(it, _) = &progress
            && (outgoing.is_some() || self.replacement.is_some())
        {
            self.finish_replacement(it, outgoing).await?;
        }
        Ok(progress)
    }

    async fn use_or_replace(
        &mut self,
        it: &Instance,
        step: Step<'_>,
        outgoing: Option<&Instance>,
    ) -> Result<Progress> {
        let (target, context) = (self.target, self.target.context);
        // A replacement that was cut short is settled before another begins.
        if outgoing.is_none() {
            if let Some(options) = self.reset.take() {
                let earlier = remember::noted_recipe_of(context, it).await?;
                self.plan(Some(it), earlier.as_ref(), Cause::Reset(options)).await?;
            }
            if self.replacement.as_ref().is_some_and(|plan| plan.is_aimed_at(it)) {
                return self.replace(it).await;
            }
        }
        let is_resetting = self.reset.is_some() || self.is_reset_aimed_at(it);
        if !is_resetting && self.accepted.as_ref().is_none_or(|(id, _)| *id != it.container.id) {
            let may_recreate = self.reconciler.may_recreate && outgoing.is_none();
            match (Reconciler { may_recreate, ..self.reconciler }).reconcile(it).await? {
                Verdict::Accept(recipe) => self.accepted = Some((it.container.id.clone(), recipe)),
                Verdict::Replace(recipe, cause) => {
                    (self.reconciler.may_recreate, self.reconciler.update) = (false, None);
                    self.replacement =
                        Some(Replacement::check(context, Some(it), recipe, cause).await?);
                    return self.replace(it).await;
                }
            }
        }
        let progress = match step {
            Step::Start(_) => self.wake(it, outgoing).await?,
            Step::Unpause(_) => {
                context.unpause(&it.container).await?;
                attach(target, it).await?
            }
            _ => attach(target, it).await?,
        };
        match progress {
            Progress::Greeted(..) if is_resetting => {
                self.finish_replacement(it, outgoing).await.and(LOOK_AGAIN)
            }
            progress => Ok(progress),
        }
    }

    fn is_reset_aimed_at(&self, it: &Instance) -> bool {
        self.replacement
            .as_ref()
            .is_some_and(|plan| plan.cause.is_asked_for() && plan.is_aimed_at(it))
    }

    async fn plan(
        &mut self,
        old: Option<&Instance>,
        earlier: Option<&Recipe>,
        cause: Cause,
    ) -> Result<()> {
        let context = self.target.context;
        let recipe = recipe::to_create(&context.settings, earlier);
        self.replacement = Some(Replacement::check(context, old, recipe, cause).await?);
        Ok(())
    }

    async fn replace(&mut self, old: &Instance) -> Result<Progress> {
        let Some(plan) = &mut self.replacement else { return LOOK_AGAIN };
        match plan.replace(self.target, old).await {
            Err(error) if error.kind() == ErrorKind::Busy && plan.cause.needs_it_unused() => {
                self.replacement = None;
                LOOK_AGAIN
            }
            progress => {
                self.note_loss_of(old);
                self.started = true;
                progress
            }
        }
    }

    async fn wake(&mut self, it: &Instance, outgoing: Option<&Instance>) -> Result<Progress> {
        let (target, context) = (self.target, self.target.context);
        self.started = true;
        let error = match start::wake(target, it).await {
            Ok(Boot::Done(progress)) => return Ok(progress),
            Ok(Boot::Broken(error)) => error,
            Err(error) if it.has_run() => return Err(error),
            Err(error) => {
                // Its maker was killed before it could clear it away, and the flags that keep it
                // from starting may be that caller's alone.
                let error = start::clear_away(target, it, error).await;
                return if start::is_definite(&error) {
                    Ok(Progress::LookAgain(Some(error)))
                } else {
                    Err(error)
                };
            }
        };
        // One failure may be a race with another opener's upload, so it takes two.
        let earlier = self.failed_start.replace((it.container.id.clone(), error.clone()));
        if earlier.is_none_or(|(id, _)| id != it.container.id) {
            return Ok(Progress::LookAgain(Some(error)));
        }
        if !it.has_run() || context.engine.renaming().is_none() {
            return self.discard(it).await;
        }
        if outgoing.is_some() {
            return replace::set_aside(target, &it.container).await.and(LOOK_AGAIN);
        }
        let earlier = remember::noted_recipe_of(context, it).await?;
        self.plan(Some(it), earlier.as_ref(), Cause::Broken).await?;
        self.replace(it).await
    }

    /// Removes a container that can never run.
    async fn discard(&mut self, it: &Instance) -> Result<Progress> {
        let context = self.target.context;
        if fill::pending(it).is_some() {
            return fill::remove_unstarted(self.target, it).await.and(LOOK_AGAIN);
        }
        if it.kind == Kind::Persistent {
            remember::before_removal(context, it, None).await?;
            self.note_loss_of(it);
        }
        context.engine.remove(&it.container, it.kind == Kind::Ephemeral).await.and(LOOK_AGAIN)
    }

    async fn create(&mut self) -> Result<Progress> {
        let (target, context) = (self.target, self.target.context);
        if !self.may_create
            && (target.is_ephemeral()
                || find::workspaces(context, &context.settings.task_scope()).await?.is_empty())
        {
            let task = printable(&context.settings.identity.task);
            return Err(Error::new(ErrorKind::NotFound, format!("the task {task} has no sandbox"))
                .with_hint("see `staybox ls`"));
        }
        self.started = true;
        let mut earlier = None;
        if !target.is_ephemeral()
            && let Some(mut record) = remember::recall(context).await?
        {
            record.pending.take_if(|_| self.has_resumed);
            if !record.container.is_empty() && self.replaced.is_none() {
                self.replaced = Some((record.container, record.saved));
            }
            earlier = Some(record.pending.as_ref().map_or(record.recipe, |it| it.recipe.clone()));
            self.replacement = self.replacement.take().or(record.pending.map(Replacement::resume));
        }
        if let Some(options) = self.reset.take() {
            self.plan(None, earlier.as_ref(), Cause::Reset(options)).await?;
        }
        match &mut self.replacement {
            Some(plan) if plan.cause == Cause::Resumed => {
                // The caller's own settings are then held against it, as against any container.
                let progress = plan.create(target).await;
                (self.replacement, self.has_resumed) = (None, true);
                match progress {
                    // A recipe that cannot be made must not be what every later open tries.
                    Err(error) if error.kind() != ErrorKind::EngineUnreachable => {
                        context
                            .notifier
                            .warn(format!("an earlier reset is given up: {}", error.with_cause()));
                        LOOK_AGAIN
                    }
                    progress => progress.and(LOOK_AGAIN),
                }
            }
            Some(plan) => plan.create(target).await,
            None => {
                let recipe = recipe::to_create(&context.settings, earlier.as_ref());
                create(target, Order::of(&recipe)).await
            }
        }
    }

    async fn finish_replacement(&self, new: &Instance, seen: Option<&Instance>) -> Result<()> {
        let (target, context) = (self.target, self.target.context);
        let kept_as = replace::finish(target, new, seen).await?;
        let is_broken = self.replacement.as_ref().is_some_and(|plan| plan.cause == Cause::Broken);
        match (self.failed_start.as_ref().filter(|_| is_broken), kept_as) {
            (Some((_, why)), name) => {
                let cause = std::error::Error::source(why).unwrap_or(why);
                let name = name.map(|name| format!(" as {name}")).unwrap_or_default();
                context.notifier.warn(format!(
                    "the container would not start ({cause}); it is kept{name} until it is swept"
                ));
            }
            (None, Some(name)) => {
                context
                    .notifier
                    .warn(format!("an earlier container is kept as {name} until it is swept"));
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn note_loss_of(&mut self, old: &Instance) {
        if old.has_run() {
            self.replaced.get_or_insert((old.container.id.clone(), Timestamp::now()));
        }
    }

    fn outcome(self, instance: Instance, connection: Connection) -> Outcome {
        let accepted = self.accepted.filter(|(id, _)| *id == instance.container.id);
        let labelled = || Some(instance.record.as_ref()?.recipe.clone());
        let recipe = accepted.map(|(_, recipe)| recipe).or_else(labelled).unwrap_or_default();
        Outcome { instance, connection, recipe, started: self.started, replaced: self.replaced }
    }
}

fn never_settled(target: &Target<'_>) -> Error {
    let (name, engine) = (&target.name, target.context.engine.address());
    Error::new(ErrorKind::TimedOut, format!("{name} did not become ready on {engine}"))
        .with_hint("the engine may be stuck on it: see `staybox status` and `staybox doctor`")
}
