//! Copying files and trees between the host and the sandbox.
//!
//! The host's files are read and written on a blocking thread, a few batches apart from the wire.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use staybox_protocol::FileAction;
use staybox_protocol::tree::{self, Tally, TreeError, Trust, Unpacker};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_blocking};

use super::host::{self, bytes};
use super::{done, receive, send, shown, started};
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};

const QUEUED_BATCHES: usize = 4;

impl Sandbox {
    /// Copies a file or a tree from the host into the sandbox.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// sandbox.copy_in("project/.", ".").run().await?;
    /// let copied = sandbox.copy_out("dist", "/tmp").run().await?;
    /// println!("{} files are in /tmp/dist", copied.files);
    /// # Ok(()) }
    /// ```
    pub fn copy_in(&self, source: impl AsRef<Path>, destination: impl AsRef<Path>) -> Transfer {
        Transfer::new(self, true, source.as_ref(), destination.as_ref())
    }

    /// Copies a file or a tree from the sandbox to the host. Whatever the sandbox sends, nothing
    /// is written outside the destination, or through a link that is in it.
    pub fn copy_out(&self, source: impl AsRef<Path>, destination: impl AsRef<Path>) -> Transfer {
        Transfer::new(self, false, source.as_ref(), destination.as_ref())
    }
}

/// A copy that is ready to [`run`](Self::run).
///
/// It follows the rules of `docker cp`. If the destination is a directory, the source goes into
/// it, or its contents do if it ends in `/.`. Otherwise the source becomes the destination, whose
/// parent must exist. Modes, modification times and symbolic links are kept, but setuid and
/// setgid bits never reach the host. Devices, FIFOs and sockets are left out, with a notice,
/// and are never replaced. A source such as `/dev/stdin` or `/dev/fd/63` stands for its data.
#[must_use = "nothing is copied until it is run"]
pub struct Transfer {
    sandbox: Sandbox,
    inward: bool,
    source: PathBuf,
    destination: PathBuf,
    follow_link: bool,
    on_progress: Box<dyn FnMut(Copied) + Send>,
}

/// How much has been copied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Copied {
    /// Files and symbolic links.
    pub files: u64,
    /// The bytes in those files.
    pub bytes: u64,
    /// Devices, FIFOs and sockets, which were left out.
    pub skipped: u64,
}

impl Transfer {
    fn new(sandbox: &Sandbox, inward: bool, source: &Path, destination: &Path) -> Self {
        Self {
            sandbox: sandbox.clone(),
            inward,
            source: source.into(),
            destination: destination.into(),
            follow_link: false,
            on_progress: Box::new(|_| ()),
        }
    }

    /// If the source is a symbolic link, copies what it leads to. Links inside a tree stay links.
    pub fn follow_link(mut self, follow: bool) -> Self {
        self.follow_link = follow;
        self
    }

    /// Calls this with the totals so far, for every 128 KiB or so.
    pub fn on_progress(mut self, listener: impl FnMut(Copied) + Send + 'static) -> Self {
        self.on_progress = Box::new(listener);
        self
    }

    /// Copies. If it fails or is cancelled, finished files stay, and no file is left half written.
    pub async fn run(mut self) -> Result<Copied> {
        let tally = if self.inward { self.send_tree().await? } else { self.receive_tree().await? };
        if let Some(first) = &tally.first_skipped {
            let others = match tally.skipped - 1 {
                0 => String::new(),
                others => format!(" and {others} more"),
            };
            let first = shown(&self.source.join(first));
            let why = "only files, directories and links are copied";
            self.sandbox.notifier().warn(format!("skipped {first}{others}: {why}"));
        }
        (self.on_progress)(copied(&tally));
        Ok(copied(&tally))
    }

    async fn send_tree(&mut self) -> Result<Tally> {
        let (source, follow) = (self.source.clone(), self.follow_link);
        let mut walker = join(spawn_blocking(move || {
            host::walker(&source, follow).map_err(|cause| host_error("read", &source, cause))
        }))
        .await?;
        let name = tree::source_name(bytes(&self.source)).map(Vec::from);
        let mut call =
            self.sandbox.file_call(&self.destination, FileAction::Unpack { name }).await?;
        started(&mut call).await?;

        let (queue, mut batches) = mpsc::channel(QUEUED_BATCHES);
        let source = self.source.clone();
        let walking = spawn_blocking(move || {
            while let Some(batch) = walker.next_batch().map_err(|e| failed("read", &source, e))?
                && queue.blocking_send((batch, copied(walker.tally()))).is_ok()
            {}
            Ok(walker.tally().clone())
        });
        while let Some((batch, so_far)) = batches.recv().await {
            send(&mut call, Some(batch)).await?;
            (self.on_progress)(so_far);
        }
        let tally = join(walking).await?;
        send(&mut call, None).await?;
        done(&mut call).await?;
        Ok(tally)
    }

    async fn receive_tree(&mut self) -> Result<Tally> {
        if host::is_descriptor(&self.destination) {
            let message = format!("{} is not a file to copy to", shown(&self.destination));
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("`staybox run cat FILE` prints a file"));
        }
        let action = FileAction::Pack { follow: self.follow_link };
        let mut call = self.sandbox.file_call(&self.source, action).await?;
        let (source, path) = (self.source.clone(), self.destination.clone());
        let unpacking = join(spawn_blocking(move || {
            let destination =
                host::destination(&path).map_err(|e| host_error("write", &path, e))?;
            let unpacker =
                Unpacker::new(destination, tree::source_name(bytes(&source)), Trust::Sandbox);
            Ok(Unpacking(Arc::new(Mutex::new(Some(unpacker)))))
        }))
        .await?;

        let (queue, batches) = mpsc::channel(QUEUED_BATCHES);
        let (report, progress) = watch::channel(Copied::default());
        let (worker, path) = (unpacking.clone(), self.destination.clone());
        let writing = spawn_blocking(move || {
            worker.write(batches, &report).map_err(|error| failed("write", &path, error))
        });
        loop {
            let batch = tokio::select! {
                batch = receive(&mut call) => batch?,
                () = queue.closed() => None,
            };
            let Some(batch) = batch else { break };
            // It fails only if the writer has, which says why below.
            let _ = queue.send(batch).await;
            let so_far = *progress.borrow();
            (self.on_progress)(so_far);
        }
        drop(queue);
        join(writing).await
    }
}

/// An unpacker that works on a blocking thread, but goes with the first of its holders: a process
/// that cancels a copy and exits must not leave half a file behind.
#[derive(Clone)]
struct Unpacking(Arc<Mutex<Option<Unpacker>>>);

impl Unpacking {
    fn write(
        &self,
        mut batches: mpsc::Receiver<Vec<u8>>,
        report: &watch::Sender<Copied>,
    ) -> Result<Tally, TreeError> {
        loop {
            let batch = batches.blocking_recv();
            let mut unpacker = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let Some(unpacker) = &mut *unpacker else { return Ok(Tally::default()) };
            match batch {
                Some(batch) => unpacker.feed(&batch)?,
                None => return unpacker.finish().map(|()| unpacker.tally().clone()),
            }
            report.send_replace(copied(unpacker.tally()));
        }
    }
}

impl Drop for Unpacking {
    fn drop(&mut self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer")
            .field("source", &self.source)
            .field("destination", &self.destination)
            .finish_non_exhaustive()
    }
}

async fn join<T>(work: JoinHandle<Result<T>>) -> Result<T> {
    work.await
        .map_err(|cause| Error::new(ErrorKind::Io, "the copy was cut short").caused_by(cause))?
}

fn copied(tally: &Tally) -> Copied {
    Copied { files: tally.files, bytes: tally.bytes, skipped: tally.skipped }
}

fn failed(verb: &str, root: &Path, error: TreeError) -> Error {
    match error {
        TreeError::Entry(below, cause) => {
            let mut path = root.to_owned();
            path.extend(&below);
            host_error(verb, &path, cause)
        }
        malformed => {
            Error::new(ErrorKind::Protocol, "the sandbox sent a broken tree").caused_by(malformed)
        }
    }
}

fn host_error(verb: &str, path: &Path, cause: io::Error) -> Error {
    Error::io(format!("cannot {verb} {} on the host", shown(path)), cause)
}
