//! Sweeps away stopped containers that have had their time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;

use crate::base::error::Result;
use crate::base::fork_safety::ForkSafeMutex;
use crate::engine::Removal;
use crate::lifecycle::background::{self, Cleanup};
use crate::lifecycle::context::Context;
use crate::lifecycle::target::Target;
use crate::lifecycle::{fill, find, remember, vault};
use crate::model::instance::{Instance, Kind, Scope};
use crate::model::recipe::Recipe;
use crate::rules::reap::{Action, Ages, verdict};

/// How to [`reap`](crate::Manager::reap).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ReapOptions {
    max_age: Option<Duration>,
    dry_run: bool,
    all_profiles: bool,
}

impl ReapOptions {
    /// Removes whatever has been stopped for this long, asleep or orphaned.
    pub fn max_age(self, max_age: Duration) -> Self {
        Self { max_age: Some(max_age), ..self }
    }

    /// Only reports what would be removed.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Covers all of the owner's profiles.
    pub fn all_profiles(self, all_profiles: bool) -> Self {
        Self { all_profiles, ..self }
    }
}

/// What a sweep did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ReapReport {
    /// The containers that it removed, or would remove.
    pub removed: Vec<Reaped>,
    /// The others, among them any that the engine failed to remove.
    pub kept: Vec<Reaped>,
    /// The built images that it removed, since no container used them. A dry run lists none.
    pub images: Vec<String>,
}

/// One container in a [`ReapReport`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reaped {
    /// The container's name.
    pub name: String,
    /// Its profile.
    pub profile: String,
    /// Its task.
    pub task: String,
    /// Why it was removed or kept.
    pub reason: String,
    /// Whether it was kept only because the engine failed.
    pub failed: bool,
}

/// When this process last began to sweep each engine, owner and profile.
static SWEPT: ForkSafeMutex<BTreeMap<[String; 3], Instant>> = ForkSafeMutex::new(BTreeMap::new());

/// How long a sweep is good for.
pub(crate) fn interval(context: &Context) -> Duration {
    Some(context.settings.lifetime).filter(|it| !it.is_zero()).unwrap_or(Duration::from_secs(60))
}

/// Starts a sweep beside the caller, unless this process has made one within the [`interval`].
/// Another process's counts too, unless the caller has just `started` its container.
pub(crate) fn sweep_if_due(context: &Context, spared: &str, started: bool) {
    let (identity, interval) = (&context.settings.identity, interval(context));
    let is_recent = || context.state.time_since_sweep(identity).is_some_and(|age| age < interval);
    if !context.settings.orphan_reaper || (!started && is_recent()) {
        return;
    }
    {
        let key = [context.engine.address(), &identity.owner, &identity.profile].map(str::to_owned);
        let mut swept = SWEPT.lock();
        if swept.get(&key).is_some_and(|began| began.elapsed() < interval) {
            return;
        }
        swept.insert(key, Instant::now());
    }
    let spared = spared.to_owned();
    background::spawn(Cleanup::Sweep, context.clone(), |context| async move {
        // Noted first, so that the next commands do not all start sweeps of their own.
        let _ = context.state.note_sweep(&context.settings.identity);
        let report = sweep(&context, ReapOptions::default(), Some(&spared)).await?;
        for Reaped { name, reason, .. } in &report.removed {
            tracing::info!("swept {name}: {reason}");
        }
        Ok(())
    });
}

pub(crate) async fn sweep(
    context: &Context,
    options: ReapOptions,
    spared: Option<&str>,
) -> Result<ReapReport> {
    let settings = &context.settings;
    let scope = &settings.profile_scope(options.all_profiles);
    let found = find::containers(context, scope).await?;
    // Live containers need no clock, and asking for the time is not free.
    let now = match found.iter().all(Instance::is_live) {
        true => Timestamp::UNIX_EPOCH,
        false => context.engine.now().await?,
    };

    let judged = found.iter().filter(|it| Some(&*it.container.id) != spared).map(|it| async move {
        let judged = judge(context, scope, it, now, options).await;
        let failed = judged.is_err();
        let (removed, reason) = judged.unwrap_or_else(|error| Some((false, error.with_cause())))?;
        let (profile, task) = (it.identity.profile.clone(), it.identity.task.clone());
        Some((removed, Reaped { name: it.container.name.clone(), profile, task, reason, failed }))
    });
    let judged = stream::iter(judged.collect::<Vec<_>>()).buffered(find::CONCURRENCY);
    let is_automatic = spared.is_some();
    let mut report = ReapReport::default();
    for (removed, entry) in judged.collect::<Vec<_>>().await.into_iter().flatten() {
        if removed { &mut report.removed } else { &mut report.kept }.push(entry);
    }
    if !options.dry_run {
        let kept = report.kept.iter().map(|entry| &*entry.name);
        let spared = found.iter().filter(|it| Some(&*it.container.id) == spared);
        tidy_state(context, &kept.chain(spared.map(|it| &*it.container.name)).collect()).await?;
        // Only the sweep that runs by itself spares the builder's cache.
        let keep = if is_automatic { settings.retention } else { Duration::ZERO };
        vault::sweep(context, options.all_profiles).await?;
        report.images = super::build::sweep(context, keep).await?;
    }
    Ok(report)
}

/// Whether it was removed, and why; `None` if it went by other means.
async fn judge(
    context: &Context,
    scope: &Scope<'_>,
    listed: &Instance,
    now: Timestamp,
    options: ReapOptions,
) -> Result<Option<(bool, String)>> {
    let ages = |recipe: Option<Recipe>| {
        options.max_age.map_or_else(|| Ages::of(&context.settings, recipe.as_ref()), Ages::both)
    };
    let first = verdict(listed, now, ages(remember::recipe_of(context, listed)));
    if matches!(first.action, Action::Keep | Action::KeepFor(_)) {
        return Ok(Some((false, first.reason)));
    }
    // The list may be old by now, and the container may have been used since.
    let Some(it) = find::refresh(context, scope, &listed.container).await? else {
        return Ok(None);
    };
    let verdict = verdict(&it, now, ages(remember::noted_recipe_of(context, &it).await?));
    if verdict.action != Action::Remove || options.dry_run {
        return Ok(Some((verdict.action == Action::Remove, verdict.reason)));
    }
    if it.kind == Kind::Persistent && fill::pending(&it).is_some() {
        // This waits for whoever is still filling it.
        let context = &context.for_task(it.identity.clone());
        let target = Target::persistent(context);
        let is_removed = target.release(fill::remove_unstarted(&target, &it).await).await?;
        return Ok(Some((
            is_removed,
            if is_removed { verdict.reason } else { "it has just woken".to_owned() },
        )));
    }
    let speaks_for_its_task = match it.kind {
        Kind::Persistent | Kind::Adopted => it.has_run(),
        Kind::Outgoing => context.engine.find(&it.identity.container_name()).await?.is_none(),
        _ => false,
    };
    if speaks_for_its_task {
        remember::before_removal(context, &it, None).await?;
    }
    Ok(match context.engine.remove(&it.container, false).await? {
        Removal::Removed => Some((true, verdict.reason)),
        Removal::Refused => Some((false, "it has just woken".to_owned())),
        Removal::Gone => None,
    })
}

/// Deletes the host's files for containers that are gone, such as a killed owner's.
async fn tidy_state(context: &Context, present: &BTreeSet<&str>) -> Result<()> {
    let mut suspects = context.state.untidy_containers();
    suspects.retain(|name| !present.contains(name.as_str()));
    if suspects.len() > 1 {
        // Most are just another profile's, and one list clears them all.
        let listed =
            context.engine.list(&crate::model::labels::Filter::any_of_ours().pairs()).await?;
        let names: BTreeSet<_> = listed.iter().map(|container| &container.name).collect();
        suspects.retain(|name| !names.contains(name));
    }
    for name in suspects {
        let directory = context.state.task(&name);
        // Whoever is about to create it holds the lock.
        if let Ok(Some(_lock)) = directory.try_lock()
            && context.engine.find(&name).await?.is_none()
        {
            directory.tidy();
        }
    }
    Ok(())
}
