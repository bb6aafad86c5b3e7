//! Saves a task's files as a draft of a snapshot.

use std::hash::{BuildHasher, RandomState};

use staybox_protocol::{Channel, FREEZE_LEASE, Reply, Request};
use staybox_vault::Job;
use tokio::time::{sleep, timeout};

use super::context::Context;
use super::vault::{self, Vault, ability, reporting};
use super::{find, remember, stop};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wait::DEADLINE;
use crate::model::container::{Container, Phase};
use crate::model::foreign;
use crate::model::identity::random_suffix;
use crate::model::instance::Instance;
use crate::model::snapshot::{Ancestry, SnapshotRecord};
use crate::transport::call::Call;
use crate::transport::connection::Connection;

/// What to save.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub name: &'a str,
    pub container: Option<&'a Instance>,
    pub workspace: bool,
}

/// Saves it as of one instant, while its processes are frozen or there are none.
pub(super) async fn at_one_instant(
    vault: &mut Vault,
    subject: Subject<'_>,
) -> Result<SnapshotRecord> {
    let context = vault.context.clone();
    if let Some(it) = subject.container {
        check_saveable(&context, it).await?;
    }
    let id = |it: Option<&Instance>| it.map(|it| it.container.id.clone());
    // It may fall asleep just before it is frozen, or be woken while it is read.
    for _ in 0..4 {
        let it = find::current(&context).await?;
        if id(it.as_ref()) != id(subject.container) {
            break;
        }
        let frozen =
            match it.as_ref().filter(|it| it.is_live() || it.container.phase == Phase::Unsettled) {
                Some(it) => match Frozen::new(&context, it).await {
                    Err(error)
                        if is_loss(&error)
                            && stop::was_on_its_way_out(&*context.engine, &it.container).await =>
                    {
                        continue;
                    }
                    frozen => Some(frozen?),
                },
                None => None,
            };
        let saving = as_it_is(vault, subject);
        let record = match &frozen {
            Some(frozen) => frozen.during(saving).await,
            None => saving.await,
        };
        let was_still = match (frozen, &it) {
            (Some(frozen), _) => frozen.thaw().await,
            (None, Some(it)) => has_rested(&context, &it.container).await?,
            (None, None) => find::current(&context).await?.is_none(),
        };
        if was_still {
            return record;
        }
    }
    Err(changed_meanwhile())
}

/// Saves it, and trusts the caller to know that nothing writes to it.
pub(super) async fn as_it_is(vault: &mut Vault, subject: Subject<'_>) -> Result<SnapshotRecord> {
    let context = &vault.context.clone();
    let (now, earlier) = (context.engine.now().await?, vault.snapshots());
    // Their order must not depend on a clock that can be set back.
    let after = earlier
        .iter()
        .filter_map(|it| it.record.created.checked_add(jiff::SignedDuration::from_micros(1)).ok());
    let created = after.fold(now, Ord::max);
    let id = RandomState::new().hash_one(random_suffix()) >> 16;
    let mut record = SnapshotRecord::new(id, subject.name, &context.settings.identity, created);
    record.system =
        subject.container.filter(|_| vault::saves_systems(context)).map(|it| ancestry(context, it));
    if subject.workspace {
        let (progress, worker) = (vault.progress("saving the workspace"), &mut vault.worker);
        let job = Job::Save { vault: worker.vault.clone(), tree: worker.tree.clone(), id };
        record.workspace_bytes =
            Some(reporting(context, progress, worker.run("save the workspace", job)).await?);
    }
    vault.add(&record, subject.container.map(|it| &it.container)).await.and(Ok(record))
}

/// Whether a container that was seen stopped has not run since.
pub(super) async fn has_rested(context: &Context, seen: &Container) -> Result<bool> {
    let finished = |it: &Container| it.details.as_ref().map(|details| details.finished);
    let is_at_rest = |it: &Container| matches!(it.phase, Phase::Exited(_) | Phase::Created);
    let now = context.engine.refresh(seen).await?;
    Ok(is_at_rest(seen)
        && now.is_some_and(|now| is_at_rest(&now) && finished(&now) == finished(seen)))
}

/// The directories of a container that no snapshot holds, though they are not mounts.
pub(super) fn unsaved(context: &Context, it: &Instance) -> Vec<String> {
    let mounts = it.record.iter().flat_map(|record| &record.recipe.spec.mounts);
    let mounted: Vec<_> = mounts.map(|mount| mount.target.as_str()).collect();
    let snapshots = context.engine.snapshots();
    snapshots.map_or_else(Vec::new, |engine| engine.unsaved_directories(&it.container, &mounted))
}

/// To be asked before it is stopped, which may be just what loses its files.
pub(super) async fn check_saveable(context: &Context, it: &Instance) -> Result<()> {
    ability(context)?.check_saveable(&it.container).await
}

/// Fails for a container that staybox did not make.
pub(super) fn check_own(it: &Instance) -> Result<()> {
    if it.record.is_some() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Unsupported,
        format!("{} made this container, so its files cannot be saved", foreign::TOOL),
    )
    .with_hint("`staybox reset` gives the task one of staybox's own"))
}

pub(super) fn changed_meanwhile() -> Error {
    Error::new(ErrorKind::Busy, "another client has woken or replaced the sandbox meanwhile")
        .with_hint("try again")
}

fn ancestry(context: &Context, it: &Instance) -> Ancestry {
    let spec = remember::recipe_of(context, it).unwrap_or_default().spec;
    let image_id = it.base_image_id().cloned();
    Ancestry { image: spec.image, image_id, platform: spec.platform, project: spec.project }
}

fn is_loss(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Busy)
}

/// The guest keeps its processes still for as long as this lasts, and is renewed.
struct Frozen {
    call: Call,
    connection: Connection,
}

impl Frozen {
    async fn new(context: &Context, it: &Instance) -> Result<Self> {
        if it.container.phase == Phase::Paused {
            context.unpause(&it.container).await?;
        }
        let connection = stop::observe(context, it).await?;
        let mut call = Call::start(&connection, &Request::Freeze, None)?;
        match call.reply().await? {
            Reply::Started => Ok(Self { call, connection }),
            _ => Err(call.unexpected()),
        }
    }

    async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let renew = async {
            loop {
                sleep(FREEZE_LEASE / 8).await;
                let _ = self.call.sender.data(Channel::Main, vec![0]).await;
            }
        };
        tokio::select! { outcome = work => outcome, never = renew => never }
    }

    /// Returns whether it had lasted until now.
    async fn thaw(mut self) -> bool {
        let _ = timeout(DEADLINE, self.call.sender.eof()).await;
        let has_lasted = matches!(self.call.reply().await, Ok(Reply::Done));
        drop(self.call);
        self.connection.close().await;
        has_lasted
    }
}
