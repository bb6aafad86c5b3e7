//! The sole right to work on a task's snapshots, with the worker that does the copying.
//!
//! Whoever lets go of it clears away what is no longer needed. If its holder is killed, the next
//! one does, or the reaper.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use staybox_vault::Job;

use super::context::Context;
use super::find;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notice;
use crate::base::wait::Backoff;
use crate::engine::{COPY_LIMIT, Snapshots, Tree, Worker, WorkerOrder};
use crate::model::container::{Container, Workspace};
use crate::model::labels::Record;
use crate::model::snapshot::{Saved, SnapshotRecord};
use crate::rules::snapshots::unneeded;

/// How often long work is reported.
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Vault {
    pub context: Context,
    pub worker: Worker,
}

pub(super) fn ability(context: &Context) -> Result<&dyn Snapshots> {
    context.engine.snapshots().ok_or_else(|| {
        let message = format!("the engine at {} keeps no snapshots", context.engine.address());
        Error::new(ErrorKind::Unsupported, message).with_hint("`staybox cp` copies files out")
    })
}

/// Whether a container's files outside its workspace can be saved.
pub(super) fn saves_systems(context: &Context) -> bool {
    context.engine.snapshots().is_some_and(Snapshots::saves_systems)
}

/// The task's snapshots, with the drafts.
pub(super) async fn list(context: &Context) -> Result<Vec<Saved>> {
    ability(context)?.list_snapshots(&context.settings.identity.container_name()).await
}

impl Vault {
    /// The task's own, with its workspace if that is asked.
    pub async fn hold(context: &Context, with_workspace: bool) -> Result<Self> {
        let (identity, name) =
            (&context.settings.identity, context.settings.identity.container_name());
        let workspace = own_workspace(context);
        let tree = if with_workspace { Tree::Lasting(&workspace) } else { Tree::None };
        Self::wait_for(context, &WorkerOrder { name: &name, identity, task: &name, tree }).await
    }

    /// The task's own, unless someone holds it.
    pub async fn try_hold(context: &Context) -> Result<Option<Self>> {
        let (identity, name) =
            (&context.settings.identity, context.settings.identity.container_name());
        Self::start(context, &WorkerOrder { name: &name, identity, task: &name, tree: Tree::None })
            .await
    }

    pub async fn wait_for(context: &Context, order: &WorkerOrder<'_>) -> Result<Self> {
        let backoff = Backoff::new(COPY_LIMIT);
        let wait = async {
            loop {
                if let Some(vault) = Self::start(context, order).await? {
                    return Ok(vault);
                }
                if !backoff.pause().await {
                    let message = "another save, restore or fork of the task has taken an hour";
                    return Err(Error::new(ErrorKind::Busy, message).with_hint("end its process"));
                }
            }
        };
        reporting(context, || "waiting for other work on the task's snapshots".to_owned(), wait)
            .await
    }

    async fn start(context: &Context, order: &WorkerOrder<'_>) -> Result<Option<Self>> {
        let worker = ability(context)?.start_worker(order).await?;
        Ok(worker.map(|worker| Self { context: context.clone(), worker }))
    }

    /// The task's snapshots, with the drafts.
    pub fn snapshots(&self) -> &[Saved] {
        &self.worker.snapshots
    }

    /// Adds a draft, with this container's system if there is one.
    pub async fn add(&mut self, record: &SnapshotRecord, system: Option<&Container>) -> Result<()> {
        // One that fails may still leave something to remove.
        self.worker.snapshots.push(Saved {
            record: record.clone(),
            is_draft: true,
            system_bytes: 0,
        });
        let progress = self.progress("saving the system");
        let adding = ability(&self.context)?.add_snapshot(record, system, &mut self.worker);
        let system_bytes = reporting(&self.context, progress, adding).await?;
        self.note(record.id, |it| it.system_bytes = system_bytes);
        Ok(())
    }

    pub async fn set_draft(&mut self, id: u64, is_draft: bool) -> Result<()> {
        ability(&self.context)?.set_draft(&self.worker.task, id, is_draft).await?;
        self.note(id, |it| it.is_draft = is_draft);
        Ok(())
    }

    pub async fn remove(&mut self, ids: &[u64]) -> Result<()> {
        for &id in ids {
            ability(&self.context)?.remove_snapshot(id, &mut self.worker).await?;
            self.worker.snapshots.retain(|it| it.record.id != id);
        }
        Ok(())
    }

    fn note(&mut self, id: u64, change: impl FnMut(&mut Saved)) {
        self.worker.snapshots.iter_mut().filter(|it| it.record.id == id).for_each(change);
    }

    /// Makes the worker's workspace equal to a snapshot's.
    pub async fn restore_workspace(&mut self, id: u64) -> Result<()> {
        let (vault, tree) = (self.worker.vault.clone(), self.worker.tree.clone());
        let job = Job::Restore { vault, tree, id, is_borrowed: !self.worker.is_own };
        let progress = self.progress("restoring the workspace");
        reporting(&self.context, progress, self.worker.run("restore the workspace", job))
            .await
            .map(drop)
    }

    /// A line that says how far the worker has come with `what`.
    pub fn progress(&self, what: &'static str) -> impl Fn() -> String + use<> {
        let (copied, began) = (self.worker.copied.clone(), tokio::time::Instant::now());
        copied.store(0, Relaxed);
        move || match (copied.load(Relaxed) >> 20, began.elapsed().as_secs()) {
            (0, seconds) => format!("{what}: {seconds} s"),
            (mebibytes, seconds) => format!("{what}: {mebibytes} MiB in {seconds} s"),
        }
    }

    /// Lets go of it, and passes on the outcome of the work that it was held for.
    pub async fn release<T>(mut self, outcome: Result<T>) -> Result<T> {
        // A worker that was cut short is of no more use, and one that has ended may have a
        // successor at work. An engine that is stuck would only keep the caller waiting again.
        if outcome.as_ref().is_err_and(|it| {
            matches!(
                it.kind(),
                ErrorKind::TimedOut | ErrorKind::EngineUnreachable | ErrorKind::Lost
            )
        }) {
            return outcome;
        }
        let context = self.context.clone();
        let released = async {
            let is_empty = self.worker.is_own && self.tidy().await?;
            ability(&context)?.dismiss(self.worker, is_empty).await
        };
        if let Err(error) = released.await {
            tracing::info!("left to the reaper: {}", error.with_cause());
        }
        outcome
    }

    /// Returns whether no snapshot is left.
    async fn tidy(&mut self) -> Result<bool> {
        let current = find::current(&self.context).await?;
        let unfinished = current.as_ref().filter(|it| !it.has_run()).and_then(|it| it.origin());
        let unneeded = unneeded(self.snapshots(), unfinished);
        self.remove(&Vec::from_iter(unneeded.iter().map(|it| it.record.id))).await?;
        // The whole vault would go, and a worker that was killed unnoticed may have a successor.
        if self.snapshots().is_empty() {
            return Ok(list(&self.context).await?.is_empty());
        }
        let ids = self.snapshots().iter().map(|it| it.record.id).collect();
        let job = Job::Keep { vault: self.worker.vault.clone(), ids };
        self.worker.run("delete what no snapshot needs", job).await.and(Ok(false))
    }
}

/// The workspace that the task has, or would get.
pub(super) fn own_workspace(context: &Context) -> Workspace {
    let (identity, name) = (&context.settings.identity, context.settings.identity.container_name());
    Workspace { labels: Record::of_workspace(&name, identity, Timestamp::now()).to_labels(), name }
}

/// Tells the caller a `line` now and then, for as long as `work` takes.
pub(super) async fn reporting<T>(
    context: &Context,
    line: impl Fn() -> String,
    work: impl Future<Output = T>,
) -> T {
    let report = async {
        for pauses in 1_u32.. {
            tokio::time::sleep(REPORT_INTERVAL * pauses.min(5)).await;
            context.notifier.send(Notice::Progress(line()));
        }
        std::future::pending().await
    };
    tokio::select! { outcome = work => outcome, never = report => never }
}

/// Clears away what killed holders have left, among the tasks that a sweep covers.
pub(super) async fn sweep(context: &Context, all_profiles: bool) -> Result<()> {
    let Some(snapshots) = context.engine.snapshots() else { return Ok(()) };
    let scope = context.settings.profile_scope(all_profiles);
    for identity in snapshots.sweep_snapshots().await?.into_iter().filter(|it| scope.covers(it)) {
        if let Some(vault) = Vault::try_hold(&context.for_task(identity)).await? {
            vault.release(Ok(())).await?;
        }
    }
    Ok(())
}
