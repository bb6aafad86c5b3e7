//! Saves, lists, compares and removes a task's snapshots.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use staybox_protocol::layout::WORKSPACE;
use staybox_vault::Job;
use tokio::time::timeout;

use super::capture::{self, Subject};
use super::context::Context;
use super::find;
use super::settle::{Settled, settle};
use super::vault::{self, Vault, ability, reporting};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::container::Phase;
use crate::model::snapshot::{Change, DiskUse, Saved, Snapshot};
use crate::rules::reap::elapsed;
use crate::rules::snapshots as rules;
use crate::transport::bridge;

/// How long each figure of the disk's use may take.
const MEASURE_LIMIT: Duration = Duration::from_secs(5);
/// What an engine or the guest puts in a system, and what is mounted over it.
const NOT_THE_SYSTEMS: [&str; 10] = [
    "/.dockerenv",
    "/.staybox",
    "/dev",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/resolv.conf",
    "/proc",
    "/run/.containerenv",
    "/sys",
    WORKSPACE,
];

pub(crate) async fn save(context: &Context, name: Option<&str>) -> Result<Snapshot> {
    ability(context)?;
    name.map_or(Ok(()), rules::check_name)?;
    let settled = settle(context).await?;
    let mut vault = Vault::hold(context, settled.has_workspace).await?;
    let saved = async {
        let name = rules::new_name(vault.snapshots(), name)?;
        let subject = Subject {
            name: &name,
            container: settled.container.as_ref(),
            workspace: settled.has_workspace,
        };
        let record = capture::at_one_instant(&mut vault, subject).await?;
        vault.set_draft(record.id, false).await?;
        Ok(public(rules::choose(vault.snapshots(), Some(&name))?, record.created))
    };
    let saved = saved.await;
    vault.release(saved).await.inspect(|_| warn_of_gaps(context, &settled, "the snapshot"))
}

/// Says what a copy of the task's files does not hold.
pub(super) fn warn_of_gaps(context: &Context, settled: &Settled, copy: &str) {
    let Some(it) = &settled.container else {
        return context
            .notifier
            .warn(format!("the task has no container, so {copy} has only its workspace"));
    };
    if !vault::saves_systems(context) {
        context
            .notifier
            .warn(format!("this engine saves no system, so {copy} has only the workspace"));
    }
    if !settled.has_workspace {
        context.notifier.warn(format!("{WORKSPACE} is a mount, so {copy} has no copy of it"));
    }
    for directory in capture::unsaved(context, it) {
        context
            .notifier
            .warn(format!("{directory} is a volume of the image's, so {copy} has no copy of it"));
    }
}

pub(crate) async fn list(context: &Context) -> Result<Vec<Snapshot>> {
    let (all, now) = tokio::try_join!(vault::list(context), context.engine.now())?;
    Ok(rules::named(&all).into_iter().map(|it| public(it, now)).collect())
}

pub(crate) async fn remove(context: &Context, name: &str) -> Result<Snapshot> {
    let (all, now) = tokio::try_join!(vault::list(context), context.engine.now())?;
    let removed = public(rules::choose(&all, Some(name))?, now);
    let mut vault = Vault::hold(context, false).await?;
    let outcome = async {
        let (all, current) = (vault.snapshots(), find::current(context).await?);
        let unfinished = current.as_ref().and_then(super::fill::pending);
        let doomed: Vec<_> =
            all.iter().filter(|it| it.record.name == name).map(|it| it.record.id).collect();
        if unfinished
            .is_some_and(|it| it.undo.iter().chain([&it.snapshot]).any(|id| doomed.contains(id)))
        {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("a restore that was cut short needs {}", printable(name)),
            )
            .with_hint("`staybox up` finishes that"));
        }
        vault.remove(&doomed).await.and(Ok(removed))
    };
    let outcome = outcome.await;
    vault.release(outcome).await
}

pub(crate) async fn diff(
    context: &Context,
    name: Option<&str>,
    with_system: bool,
) -> Result<Vec<Change>> {
    let record = rules::choose(&vault::list(context).await?, name)?.record.clone();
    let settled = settle(context).await?;
    let with_workspace = settled.has_workspace && record.workspace_bytes.is_some();
    let container = settled.container.as_ref().filter(|_| with_system && record.system.is_some());
    if !with_workspace {
        context.notifier.warn(format!("{WORKSPACE} is not compared, as it is or was a mount"));
    }
    if with_system && container.is_none() {
        context.notifier.warn("the system is not compared, as the snapshot or the task has none");
    }
    let mut vault = Vault::hold(context, with_workspace).await?;
    let (progress, worker) = (vault.progress("comparing"), &mut vault.worker);
    let changes = async {
        let mut changes = Vec::new();
        if let Some(it) = container {
            changes = ability(context)?.diff_system(&record, &it.container, worker).await?;
            changes.retain(|change| {
                !NOT_THE_SYSTEMS.iter().any(|it| change.path.starts_with(Path::new(it)))
            });
        }
        if with_workspace {
            let job =
                Job::Diff { vault: worker.vault.clone(), tree: worker.tree.clone(), id: record.id };
            changes.extend(worker.changes(job, WORKSPACE).await?);
        }
        Ok(changes)
    };
    let changes = reporting(context, progress, changes).await;
    vault.release(changes).await
}

pub(crate) async fn disk_use(context: &Context) -> Result<DiskUse> {
    let Some(snapshots) = context.engine.snapshots() else { return Ok(DiskUse::default()) };
    let (all, current) = tokio::try_join!(vault::list(context), find::current(context))?;
    let container = current.as_ref().map(|it| &it.container);
    let system = async { snapshots.measure_system(container?).await.ok()? };
    let workspace = async {
        let record = current.as_ref().map(|it| it.record.as_ref());
        if record.is_some_and(|it| it.is_none_or(|it| it.recipe.spec.workspace_mount().is_some())) {
            return None;
        }
        let running = current.as_ref().filter(|it| it.container.phase == Phase::Running);
        let programs = running.map(bridge::programs);
        let guest = container.zip(programs.as_ref().map(|[likelier, _]| &**likelier));
        snapshots
            .measure_workspace(&context.settings.identity.container_name(), guest)
            .await
            .ok()?
    };
    let (system, workspace) =
        tokio::join!(timeout(MEASURE_LIMIT, system), timeout(MEASURE_LIMIT, workspace));
    Ok(DiskUse {
        system_bytes: system.ok().flatten(),
        workspace_bytes: workspace.ok().flatten(),
        snapshot_bytes: rules::named(&all)
            .iter()
            .map(|it| it.size_bytes())
            .fold(0, u64::saturating_add),
    })
}

fn public(saved: &Saved, now: Timestamp) -> Snapshot {
    Snapshot {
        name: saved.record.name.clone(),
        age_seconds: elapsed(saved.record.created, now).as_secs(),
        size_bytes: saved.size_bytes(),
        system: saved.record.system.is_some(),
        workspace: saved.record.workspace_bytes.is_some(),
    }
}
