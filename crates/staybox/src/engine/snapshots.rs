//! The ability to keep snapshots, and the worker that does their file work.
//!
//! A task's saved workspaces are in its vault, which only a worker touches. Its saved systems are
//! kept in the engine's own way.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use staybox_protocol::layout::WORKSPACE;
use staybox_vault::{Event, Job, MAX_FRAME_BYTES};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::{Engine, Pipe};
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::container::{Container, Workspace};
use crate::model::identity::Identity;
use crate::model::snapshot::{Change, ChangeKind, Saved, SnapshotRecord};

/// How long one copy may take.
pub(crate) const COPY_LIMIT: Duration = Duration::from_secs(3600);
/// How many bytes of changed paths are told at most.
const MAX_CHANGE_BYTES: usize = 256 << 20;

/// A task's files can be saved, and a container made from what was saved.
/// A task is named by its container's name.
#[async_trait]
pub(crate) trait Snapshots: Sync {
    /// If so it needs `Renaming`. If not, a snapshot has only a workspace.
    fn saves_systems(&self) -> bool {
        true
    }

    /// With the drafts.
    async fn list_snapshots(&self, task: &str) -> Result<Vec<Saved>>;

    /// `None` if there is a worker of that name. A worker ends with its client, and unless it was
    /// [dismissed](Self::dismiss) its task then counts as abandoned.
    async fn start_worker(&self, order: &WorkerOrder<'_>) -> Result<Option<Worker>>;

    /// Ends a worker. Its vault goes too if it `is_empty`.
    async fn dismiss(&self, worker: Worker, is_empty: bool) -> Result<()>;

    /// Fails if this container's system could not be saved, whether it runs or not.
    async fn check_saveable(&self, _: &Container) -> Result<()> {
        Ok(())
    }

    /// Adds a draft, with this container's system if there is one, and gives that system's bytes.
    async fn add_snapshot(
        &self,
        record: &SnapshotRecord,
        container: Option<&Container>,
        worker: &mut Worker,
    ) -> Result<u64>;

    async fn set_draft(&self, task: &str, id: u64, is_draft: bool) -> Result<()>;

    /// Its system lasts for as long as a container needs it. Its workspace is left in the vault.
    async fn remove_snapshot(&self, id: u64, worker: &mut Worker) -> Result<()>;

    /// Removes all of a task's snapshots, and its vault. Fails while it has a worker.
    async fn purge_snapshots(&self, task: &str) -> Result<()>;

    /// Deletes the systems that nothing needs, and gives the tasks that were abandoned.
    async fn sweep_snapshots(&self) -> Result<Vec<Identity>>;

    /// How a container's system differs from a snapshot's.
    async fn diff_system(
        &self,
        record: &SnapshotRecord,
        container: &Container,
        worker: &mut Worker,
    ) -> Result<Vec<Change>>;

    /// The directories, other than mounts and the workspace, that a snapshot of it leaves out.
    fn unsaved_directories(&self, _: &Container, _mounted: &[&str]) -> Vec<String> {
        Vec::new()
    }

    /// The bytes that it has written in its system.
    async fn measure_system(&self, container: &Container) -> Result<Option<u64>>;

    /// The bytes in a workspace. If a container runs on it, `guest` is that and the path of its guest.
    async fn measure_workspace(
        &self,
        name: &str,
        guest: Option<(&Container, &str)>,
    ) -> Result<Option<u64>>;
}

pub(crate) struct WorkerOrder<'a> {
    /// The name of the container that it works for.
    pub name: &'a str,
    pub identity: &'a Identity,
    /// The task whose vault it has. If that is not `name`, it only reads it.
    pub task: &'a str,
    pub tree: Tree<'a>,
}

impl WorkerOrder<'_> {
    pub fn is_own(&self) -> bool {
        self.name == self.task
    }
}

/// The workspace that a worker has.
#[derive(Clone, Copy)]
pub(crate) enum Tree<'a> {
    None,
    /// It is made if it is new.
    Lasting(&'a Workspace),
    /// That of an ephemeral container which has an origin.
    Of(&'a Container),
}

pub(crate) struct Worker {
    /// By which its engine knows it.
    pub id: String,
    pub task: String,
    /// Whether it may change that task's vault, and not only read it.
    pub is_own: bool,
    /// If so, the task's snapshots. Nobody else changes them, so they are listed only as it starts.
    pub snapshots: Vec<Saved>,
    /// Whether its engine has a system to delete when it is dismissed.
    pub(super) leaves_a_system: bool,
    /// Where it finds its vault, and its workspace.
    pub vault: PathBuf,
    pub tree: PathBuf,
    /// The bytes that its latest job has copied.
    pub copied: Arc<AtomicU64>,
    reader: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
}

impl Worker {
    pub(super) fn new(pipe: Pipe) -> Self {
        Self {
            id: String::new(),
            task: String::new(),
            is_own: false,
            snapshots: Vec::new(),
            leaves_a_system: false,
            vault: PathBuf::new(),
            tree: PathBuf::new(),
            copied: Arc::default(),
            reader: BufReader::new(pipe.reader),
            writer: pipe.writer,
        }
    }

    /// The same, for the engine's answer to this order.
    pub(super) fn serving(self, order: &WorkerOrder<'_>, id: String, vault: PathBuf) -> Self {
        Self { id, task: order.task.to_owned(), is_own: order.is_own(), vault, ..self }
    }

    /// `action` completes "cannot …".
    pub async fn run(&mut self, action: &str, job: Job) -> Result<u64> {
        self.follow(action, job, &mut |_, _| Ok(())).await
    }

    /// Runs a job that tells of changes. Its tree is at `top` in the sandbox, which may be empty.
    pub async fn changes(&mut self, job: Job, top: &str) -> Result<Vec<Change>> {
        let mut all = Changes::default();
        let mut note = |kind, path: Vec<u8>| all.push(kind, [top.as_bytes(), &path].concat());
        self.follow("compare the files", job, &mut note).await?;
        Ok(all.list)
    }

    async fn follow(
        &mut self,
        action: &str,
        job: Job,
        on_change: &mut (dyn FnMut(ChangeKind, Vec<u8>) -> Result<()> + Send),
    ) -> Result<u64> {
        let failed = |kind| Error::new(kind, format!("cannot {action}"));
        let lost = |cause: std::io::Error| {
            failed(ErrorKind::Lost)
                .caused_by(format!("its worker ended: {cause}"))
                .with_hint("try again")
        };
        self.copied.store(0, Relaxed);
        let exchange = async {
            self.writer
                .write_all(&staybox_vault::frame(&job).map_err(lost)?)
                .await
                .map_err(lost)?;
            self.writer.flush().await.map_err(lost)?;
            loop {
                match self.next_event().await.map_err(lost)? {
                    Event::Progress(bytes) => self.copied.store(bytes, Relaxed),
                    Event::Changed(staybox_vault::Change::Added, path) => {
                        on_change(ChangeKind::Added, path)?
                    }
                    Event::Changed(staybox_vault::Change::Changed, path) => {
                        on_change(ChangeKind::Changed, path)?
                    }
                    Event::Changed(staybox_vault::Change::Deleted, path) => {
                        on_change(ChangeKind::Deleted, path)?
                    }
                    Event::Done(result) => return Ok(result),
                    Event::Failed(why) => {
                        return Err(with_space_hint(failed(ErrorKind::Io).caused_by(why)));
                    }
                }
            }
        };
        let too_long = || failed(ErrorKind::TimedOut).caused_by("it has taken an hour");
        timeout(COPY_LIMIT, exchange).await.map_err(|_| too_long())?
    }

    async fn next_event(&mut self) -> std::io::Result<Event> {
        let length = self.reader.read_u32_le().await? as usize;
        if length > MAX_FRAME_BYTES {
            return Err(std::io::ErrorKind::InvalidData.into());
        }
        let mut bytes = vec![0; length];
        self.reader.read_exact(&mut bytes).await?;
        staybox_vault::decode(&bytes)
    }
}

/// The [`Worker::snapshots`] for an order whose worker has got its name.
pub(super) async fn list_for(
    engine: &dyn Snapshots,
    order: &WorkerOrder<'_>,
) -> Result<Vec<Saved>> {
    if order.is_own() { engine.list_snapshots(order.task).await } else { Ok(Vec::new()) }
}

/// Asks the guest, if it runs, for the bytes in its workspace.
pub(super) async fn measure_in(
    engine: &dyn Engine,
    guest: Option<(&Container, &str)>,
) -> Result<Option<u64>> {
    let Some((container, program)) = guest else { return Ok(None) };
    let Some(pipe) = engine.exec(container, &[program, staybox_vault::COMMAND]).await? else {
        return Ok(None);
    };
    let job = Job::Measure { tree: WORKSPACE.into() };
    Worker::new(pipe).run("measure the workspace", job).await.map(Some)
}

/// A list of changes, of bounded size.
#[derive(Default)]
pub(super) struct Changes {
    pub list: Vec<Change>,
    bytes: usize,
}

impl Changes {
    pub fn push(&mut self, kind: ChangeKind, path: Vec<u8>) -> Result<()> {
        self.bytes += size_of::<Change>() + path.len();
        if self.bytes > MAX_CHANGE_BYTES {
            return Err(Error::new(ErrorKind::InvalidInput, "the list of changes is over 256 MiB")
                .with_hint("compare with a later snapshot"));
        }
        self.list.push(Change { kind, path: OsString::from_vec(path).into() });
        Ok(())
    }
}

/// Says what to do, if the cause is a full disk.
pub(super) fn with_space_hint(error: Error) -> Error {
    let cause = error.with_cause().to_lowercase();
    match cause.contains("no space left") || cause.contains("quota exceeded") {
        true => error.with_hint(
            "free some space: `staybox snapshot rm` and `staybox rm --purge` delete files",
        ),
        false => error,
    }
}

pub(super) fn no_such_snapshot() -> Error {
    Error::new(ErrorKind::NotFound, "the snapshot has been removed")
        .with_hint("`staybox snapshot ls` lists those that are left")
}

pub(super) fn in_use() -> Error {
    Error::new(ErrorKind::Busy, "a snapshot of the task is being saved, restored or forked")
        .with_hint("wait for that to finish")
}
