//! A command's process tree.
//!
//! Each tree grows under a helper: a fork of the guest that is a subreaper, so that no descendant
//! can leave it, by `setsid` or by outliving its parent. A helper whose tree is empty is used again.

mod helper;
mod kill;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use staybox_protocol::{Failure, FailureKind, decode, encode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::failure::failure;
use crate::serve::Guest;
use crate::users::User;
use crate::{descriptors, signals};

/// How long each round of killing waits for the tree to be empty. In all, about five seconds.
const KILL_ROUNDS_MILLIS: [u64; 8] = [20, 40, 80, 160, 320, 640, 1280, 2560];
/// Each counts against the limit of processes.
const MOST_IDLE_HELPERS: usize = 8;

/// Exactly what to execute.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The files to try, in order.
    pub paths: Vec<CString>,
    pub args: Vec<CString>,
    pub env: Vec<CString>,
    pub directory: CString,
    pub user: User,
    /// Whether its stdout is to be its controlling terminal.
    pub terminal: bool,
}

/// What a helper tells the guest. Each is padded to [`Report::SIZE`] bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Report {
    Started {
        pid: i32,
    },
    /// With this error number. The helper is free again.
    Failed(Step, i32),
    /// The main process ended with this wait status.
    Exited {
        status: i32,
        was_last: bool,
    },
    /// So has the last of those that outlived it.
    Emptied,
}

impl Report {
    const SIZE: usize = 16;
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Step {
    Fork,
    Prepare,
    User,
    Directory,
    Execute,
}

impl Step {
    fn failure(self, plan: &Plan, error: io::Error) -> Failure {
        let directory = plan.directory.to_string_lossy();
        match self {
            Self::Fork if error.kind() == io::ErrorKind::WouldBlock => Failure::new(
                FailureKind::Busy,
                "cannot start the command: the sandbox is at its limit of processes",
            ),
            Self::User => failure(format_args!("cannot become the user {}", plan.user.name), error),
            Self::Directory => failure(format_args!("cannot start in {directory}"), error),
            _ => failure("cannot start the command", error),
        }
    }
}

struct Helper {
    pid: i32,
    socket: UnixStream,
}

impl Helper {
    async fn order(&mut self, message: &[u8], stdio: &[OwnedFd]) -> io::Result<()> {
        let stdio: Vec<_> = stdio.iter().map(AsFd::as_fd).collect();
        let send = || descriptors::send(&self.socket, message, &stdio);
        let sent = self.socket.async_io(Interest::WRITABLE, send).await?;
        self.socket.write_all(&message[sent..]).await
    }

    /// `None` if the helper has been killed. Cancel safe, since a report is never split.
    async fn report(&mut self) -> Option<Report> {
        let mut bytes = [0; Report::SIZE];
        let length = self.socket.read(&mut bytes).await.ok()?;
        decode(&bytes[..length]).ok()
    }
}

/// All helpers, at work or not.
pub struct Helpers {
    pids: RefCell<BTreeSet<i32>>,
    idle: RefCell<Vec<Helper>>,
    /// The limit on open files that commands get.
    open_files: Rlimit,
}

impl Helpers {
    /// Also raises the guest's own limit on open files, since each command costs it a few.
    pub fn new() -> Self {
        let open_files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
        Self { pids: RefCell::default(), idle: RefCell::default(), open_files }
    }

    pub fn contains(&self, pid: i32) -> bool {
        self.pids.borrow().contains(&pid)
    }

    /// Notes that a child has been reaped.
    pub fn forget(&self, pid: i32) {
        if self.pids.borrow_mut().remove(&pid) {
            self.idle.borrow_mut().retain(|it| it.pid != pid);
        }
    }

    /// Ends all idle helpers but one.
    pub fn retire_spares(&self) {
        self.idle.borrow_mut().truncate(1);
    }

    fn release(&self, helper: Helper) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MOST_IDLE_HELPERS {
            idle.push(helper);
        }
    }

    /// Gives the order to an idle helper, or else to a new one.
    async fn assign(&self, message: &[u8], stdio: &[OwnedFd]) -> io::Result<Helper> {
        let take_idle = || self.idle.borrow_mut().pop();
        while let Some(mut helper) = take_idle() {
            if helper.order(message, stdio).await.is_ok() {
                return Ok(helper);
            }
        }
        let (pid, socket) = helper::fork(self.open_files)?;
        self.pids.borrow_mut().insert(pid);
        socket.set_nonblocking(true)?;
        let mut helper = Helper { pid, socket: UnixStream::from_std(socket)? };
        helper.order(message, stdio).await?;
        Ok(helper)
    }
}

/// A main process and all of its descendants. Dropping it lets them run on.
pub struct Tree {
    guest: &'static Guest,
    /// Gone once the tree is empty.
    helper: Option<Helper>,
    main: i32,
    status: Option<ExitStatus>,
}

impl Tree {
    /// Starts the main process, with `descriptors` as its 0, 1, 2 and so on. A program that cannot
    /// be executed is no failure: as in a shell, it says why on stderr and exits with 126 or 127.
    pub async fn spawn(
        guest: &'static Guest,
        plan: &Plan,
        descriptors: Vec<OwnedFd>,
    ) -> Result<Self, Failure> {
        let body = encode(plan);
        let message = [&body.len().to_ne_bytes(), body.as_slice()].concat();
        let assigned = guest.helpers.assign(&message, &descriptors).await;
        drop(descriptors);
        let mut helper = assigned.map_err(|error| Step::Fork.failure(plan, error))?;
        match helper.report().await {
            Some(Report::Started { pid }) => {
                Ok(Self { guest, helper: Some(helper), main: pid, status: None })
            }
            Some(Report::Failed(step, errno)) => {
                guest.helpers.release(helper);
                Err(step.failure(plan, io::Error::from_raw_os_error(errno)))
            }
            _ => Err(Failure::new(FailureKind::Other, "the command was killed as it started")),
        }
    }

    /// Waits for the main process. Cancel safe.
    pub async fn wait(&mut self) -> ExitStatus {
        loop {
            match self.status {
                Some(status) => return status,
                None => self.hear().await,
            }
        }
    }

    /// Whether no process is left, as far as has been heard.
    pub fn is_empty(&self) -> bool {
        self.helper.is_none()
    }

    /// Waits until no process is left. Cancel safe.
    pub async fn emptied(&mut self) {
        while self.helper.is_some() {
            self.hear().await;
        }
    }

    /// Signals the main process's group.
    pub fn signal(&self, signal: Signal) {
        if self.helper.is_some() {
            signals::send_to_group(self.main, signal);
        }
    }

    /// Kills every process, and waits for them to be gone. After a few seconds it stops waiting
    /// for any that are stuck in the kernel; [`wait`](Self::wait) is then ready all the same.
    pub async fn kill(&mut self) {
        for millis in KILL_ROUNDS_MILLIS {
            let Some(helper) = &self.helper else { return };
            // Once the main process has been reaped, its id may be somebody else's.
            kill::descendants(helper.pid, self.status.is_none().then_some(self.main));
            let _ = timeout(Duration::from_millis(millis), self.emptied()).await;
        }
        self.status.get_or_insert(ExitStatus::from_raw(libc::SIGKILL));
    }

    async fn hear(&mut self) {
        let Some(helper) = &mut self.helper else { return };
        match helper.report().await {
            Some(Report::Exited { status, was_last }) => {
                self.status = Some(ExitStatus::from_raw(status));
                if was_last {
                    self.release();
                }
            }
            Some(Report::Emptied) => self.release(),
            _ => {
                // With its helper killed, the command can be neither awaited nor contained.
                self.helper = None;
                if self.status.is_none() {
                    kill::session(self.main);
                    self.status = Some(ExitStatus::from_raw(libc::SIGKILL));
                }
            }
        }
    }

    fn release(&mut self) {
        self.guest.activity.processes_ended();
        if let Some(helper) = self.helper.take() {
            self.guest.helpers.release(helper);
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let Some(mut helper) = self.helper.take() else { return };
        let guest = self.guest;
        spawn_local(async move {
            while let Some(Report::Exited { was_last: false, .. }) = helper.report().await {}
            guest.activity.processes_ended();
        });
    }
}
