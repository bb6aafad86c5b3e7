//! What can be seen of sandboxes without using them.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use staybox_protocol::Activity;

use crate::base::error::{Error, Result, printable};
use crate::lifecycle::context::Context;
use crate::lifecycle::image::CurrentImages;
use crate::lifecycle::mounts::is_gone;
use crate::lifecycle::remember;
use crate::lifecycle::{find, stop};
use crate::model::container::{Container, Phase};
use crate::model::foreign;
use crate::model::identity::Identity;
use crate::model::instance::{Instance, Kind, State};
use crate::model::spec::{Mount, Spec};
use crate::rules::mounts::worth_showing;
use crate::rules::open::decide;
use crate::rules::reap::{Action, Ages, elapsed, verdict};
use crate::transport::connection::Transport;

/// One unwell sandbox must not hold up a list for long.
const GUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// One sandbox, as it was when it was looked at. Times are on the engine's clock.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The container's name.
    pub name: String,
    /// The engine's id for it; absent if only the workspace is left.
    pub id: Option<String>,
    /// Whose it is.
    pub owner: String,
    /// Its profile.
    pub profile: String,
    /// Its task.
    pub task: String,
    /// Where it is in its life.
    pub state: State,
    /// Why it is in that state, and what the reaper makes of it.
    pub reason: String,
    /// What the next open of its task would do with it, and why.
    pub next_open: String,
    /// Whether it outlives its clients.
    pub persistent: bool,
    /// Its image; absent if only the workspace is left, as are the other settings.
    pub image: Option<String>,
    /// Its network.
    pub network: Option<String>,
    /// The default user of its commands, if not the image's.
    pub user: Option<String>,
    /// Its mounts, each as `HOST:PATH[:ro]`.
    pub mounts: Vec<String>,
    /// The sources of those mounts that no longer exist.
    pub missing_sources: Vec<String>,
    /// The project's file or folder that it was made from.
    pub project: Option<String>,
    /// How it has come to differ from its own settings: its image's tag was rebuilt, say.
    pub drift: Vec<String>,
    /// Its limit on processors.
    pub cpus: Option<f64>,
    /// Its limit on memory.
    pub memory_bytes: Option<u64>,
    /// Its limit on processes.
    pub pids: Option<u64>,
    /// How this host reaches its guest, while it runs.
    pub transport: Option<Transport>,
    /// Seconds since the container was created.
    pub age_seconds: Option<u64>,
    /// Seconds since it last had a client or a process.
    pub idle_seconds: Option<u64>,
    /// What keeps it awake, in a few words each: clients, jobs and the names of processes.
    pub kept_awake_by: Vec<String>,
    /// Seconds until it sleeps, if nobody uses it.
    pub sleeps_in_seconds: Option<u64>,
    /// Seconds until a sweep would remove it, if nobody wakes it.
    pub swept_in_seconds: Option<u64>,
}

pub(crate) async fn list(context: &Context, all_profiles: bool) -> Result<Vec<Status>> {
    let scope = &context.settings.profile_scope(all_profiles);
    let (found, workspaces, now) = tokio::try_join!(
        find::containers(context, scope),
        find::workspaces(context, scope),
        context.engine.now()
    )?;
    let owners: std::collections::BTreeSet<_> =
        found.iter().filter(|it| it.kind == Kind::Persistent).map(|it| &it.identity).collect();
    let bare = workspaces.iter().filter(|workspace| !owners.contains(&workspace.identity));
    let mut all: Vec<_> = bare.map(|workspace| Status::removed(&workspace.identity)).collect();

    let images = &CurrentImages::default();
    let describe = found.iter().map(|listed| async move {
        // A list does not say when a container stopped.
        let it = match (listed.container.phase, &listed.container.details) {
            (Phase::Exited(_) | Phase::Dead, None) => {
                find::refresh(context, scope, &listed.container).await?
            }
            _ => Some(listed.clone()),
        };
        let Some(it) = it else { return Ok::<_, Error>(None) };
        Ok(Some(describe(context, &it, now, images).await))
    });
    let described = stream::iter(describe.collect::<Vec<_>>()).buffer_unordered(16);
    all.extend(described.try_collect::<Vec<_>>().await?.into_iter().flatten());
    all.sort_by(|a, b| (&a.profile, &a.task, &a.name).cmp(&(&b.profile, &b.task, &b.name)));
    Ok(all)
}

pub(crate) async fn of_task(context: &Context) -> Result<Option<Status>> {
    if let Some(it) = find::current(context).await? {
        return Ok(Some(describe_one(context, &it).await?));
    }
    let workspaces = find::workspaces(context, &context.settings.task_scope()).await?;
    Ok(workspaces.first().map(|workspace| Status::removed(&workspace.identity)))
}

pub(crate) async fn of_container(context: &Context, container: &Container) -> Result<Status> {
    let settings = &context.settings;
    let found = match find::refresh(context, &settings.task_scope(), container).await? {
        Some(it) => Some(describe_one(context, &it).await?),
        None if settings.persistent => of_task(context).await?,
        None => None,
    };
    let gone = || Status { name: container.name.clone(), ..Status::removed(&settings.identity) };
    Ok(found.unwrap_or_else(|| Status { persistent: settings.persistent, ..gone() }))
}

async fn describe_one(context: &Context, it: &Instance) -> Result<Status> {
    Ok(describe(context, it, context.engine.now().await?, &CurrentImages::default()).await)
}

async fn describe(
    context: &Context,
    it: &Instance,
    now: Timestamp,
    images: &CurrentImages,
) -> Status {
    let settings = &context.settings;
    let recipe = remember::recipe_of(context, it);
    let verdict = verdict(it, now, Ages::of(settings, recipe.as_ref()));
    let next_open = match it.is_reusable() || it.kind == Kind::Outgoing {
        true => decide(std::slice::from_ref(it), context.engine.sleeping().is_some()).1,
        false => "leave it alone",
    };
    let seconds_since = |time: Option<Timestamp>| time.map(|time| elapsed(time, now).as_secs());
    let mut status = Status {
        name: it.container.name.clone(),
        id: Some(it.container.id.clone()),
        state: it.state().0,
        reason: verdict.reason,
        next_open: next_open.to_owned(),
        persistent: it.kind != Kind::Ephemeral,
        age_seconds: seconds_since(it.container.created),
        idle_seconds: seconds_since(it.stopped_since().filter(|_| !it.is_live())),
        swept_in_seconds: match verdict.action {
            Action::Remove => Some(0),
            Action::KeepFor(left) => Some(left.as_secs()),
            Action::Keep | Action::LookCloser => None,
        },
        ..Status::removed(&it.identity)
    };
    let recorded = it.record.as_ref().and(recipe);
    let mounted = recorded.iter().flat_map(|it| worth_showing(&it.spec.mounts));
    let gone: Vec<_> = mounted.filter(|it| is_gone(it)).map(|it| it.source.clone()).collect();
    if !gone.is_empty() && context.engine.describe().await.is_ok_and(|it| it.local) {
        status.missing_sources = gone;
    }
    status.drift.extend(images.drift(context, it).await.map(|it| it.to_string()));
    status.show_spec(
        recorded.map_or_else(|| foreign::spec(&it.container, &settings.spec, ""), |it| it.spec),
    );
    match (it.container.phase, it.kind) {
        (Phase::Running, Kind::Foreign) => status.kept_awake_by = vec![foreign::TOOL.to_owned()],
        (Phase::Running, _) => {
            match tokio::time::timeout(GUEST_TIMEOUT, stop::activity(context, it)).await {
                Ok(Ok((transport, activity))) => status.show_activity(transport, &activity),
                _ => status.reason = "running, but its guest does not answer".to_owned(),
            }
        }
        _ => {}
    }
    status
}

impl Status {
    fn removed(identity: &Identity) -> Self {
        Self {
            name: identity.container_name(),
            id: None,
            owner: identity.owner.clone(),
            profile: identity.profile.clone(),
            task: identity.task.clone(),
            state: State::Removed,
            reason: "its container is gone".to_owned(),
            next_open: decide(&[], true).1.to_owned(),
            persistent: true,
            image: None,
            network: None,
            user: None,
            mounts: Vec::new(),
            missing_sources: Vec::new(),
            project: None,
            drift: Vec::new(),
            cpus: None,
            memory_bytes: None,
            pids: None,
            transport: None,
            age_seconds: None,
            idle_seconds: None,
            kept_awake_by: Vec::new(),
            sleeps_in_seconds: None,
            swept_in_seconds: None,
        }
    }

    fn show_spec(&mut self, spec: Spec) {
        self.network = Some(spec.network_name().to_owned());
        self.mounts = worth_showing(&spec.mounts).map(Mount::to_flag).collect();
        self.project = spec.project.map(|it| it.path);
        (self.image, self.user) = (Some(spec.image), spec.user);
        self.cpus = spec.limits.millicpus.map(|milli| milli as f64 / 1000.0);
        (self.memory_bytes, self.pids) = (spec.limits.memory_bytes, spec.limits.pids);
    }

    fn show_activity(&mut self, transport: Transport, activity: &Activity) {
        const NAMED: usize = 3;
        let Activity { clients, commands, jobs, processes, policy, .. } = *activity;
        for (count, noun) in [(clients, "client"), (commands, "command"), (jobs, "job")] {
            if count > 0 {
                self.kept_awake_by
                    .push(format!("{count} {noun}{}", if count > 1 { "s" } else { "" }));
            }
        }
        let names = &activity.process_names[..activity.process_names.len().min(NAMED)];
        let shortened = |name: &String| printable(&name.chars().take(32).collect::<String>());
        self.kept_awake_by.extend(names.iter().map(shortened));
        if let more @ 1.. = (processes as usize).saturating_sub(names.len()) {
            self.kept_awake_by.push(format!("{more} more"));
        }

        let left = |limit: u64, spent, applies: bool| {
            (applies && limit > 0 && clients == 0).then(|| limit.saturating_sub(spent))
        };
        let deadlines = [
            left(policy.lifetime_seconds, activity.idle_seconds, processes == 0),
            left(policy.max_unattended_seconds, activity.unattended_seconds, true),
        ];
        self.sleeps_in_seconds = deadlines.into_iter().flatten().min().filter(|_| self.persistent);
        (self.transport, self.idle_seconds) = (Some(transport), Some(activity.idle_seconds));
    }
}
