//! The guest's side of its helpers.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{Resource, Rlimit, Signal, WaitOptions, getrlimit, setrlimit, wait};
use staybox_protocol::decode;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::time::Instant;

use super::helper;
use super::plan::Report;
use crate::activity::Tracker;
use crate::sys::{descriptors, signals};

/// Each counts against the limit of processes.
const MOST_IDLE_HELPERS: usize = 8;
const MOST_ORPHANS: usize = 1024;

pub(super) struct Helper {
    pub pid: i32,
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
    pub async fn report(&mut self) -> Option<Report> {
        let mut bytes = [0; Report::SIZE];
        let length = self.socket.read(&mut bytes).await.ok()?;
        decode(&bytes[..length]).ok()
    }
}

/// All helpers, at work or not.
pub struct Helpers {
    pub(super) activity: &'static Tracker,
    pids: RefCell<BTreeSet<i32>>,
    idle: RefCell<Vec<Helper>>,
    /// The latest other children to end: id, wait status and time.
    orphans: RefCell<VecDeque<(i32, i32, Instant)>>,
    /// The limit on open files that commands get.
    open_files: Rlimit,
}

impl Helpers {
    /// Also raises the guest's own limit on open files, since each command costs it a few.
    pub fn new(activity: &'static Tracker) -> Self {
        let open_files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
        Self {
            activity,
            pids: RefCell::default(),
            idle: RefCell::default(),
            orphans: RefCell::default(),
            open_files,
        }
    }

    pub fn contains(&self, pid: i32) -> bool {
        self.pids.borrow().contains(&pid)
    }

    /// Reaps the guest's children, and resumes any helper that has been stopped.
    pub fn reap(&self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            let pid = pid.as_raw_pid();
            if !status.stopped() {
                self.note_end(pid, status.as_raw());
            } else if self.contains(pid) {
                signals::send(pid, Signal::CONT);
            }
        }
    }

    fn note_end(&self, pid: i32, status: i32) {
        if self.pids.borrow_mut().remove(&pid) {
            self.idle.borrow_mut().retain(|it| it.pid != pid);
        } else {
            let mut orphans = self.orphans.borrow_mut();
            orphans.truncate(MOST_ORPHANS - 1);
            orphans.push_front((pid, status, Instant::now()));
        }
    }

    /// The wait status of a process that fell to the guest, if it has ended since then.
    pub(super) fn orphan_status(&self, pid: i32, since: Instant) -> Option<i32> {
        self.orphans.borrow().iter().find(|it| it.0 == pid && it.2 >= since).map(|it| it.1)
    }

    /// Ends all idle helpers but one.
    pub fn retire_spares(&self) {
        self.idle.borrow_mut().truncate(1);
    }

    pub(super) fn release(&self, helper: Helper) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MOST_IDLE_HELPERS {
            idle.push(helper);
        }
    }

    /// Gives the order to an idle helper, or else to a new one.
    pub(super) async fn assign(&self, message: &[u8], stdio: &[OwnedFd]) -> io::Result<Helper> {
        let take_idle = || self.idle.borrow_mut().pop();
        while let Some(mut helper) = take_idle() {
            if helper.order(message, stdio).await.is_ok() {
                return Ok(helper);
            }
        }
        let (pid, socket) = helper::start(self.open_files)?;
        self.pids.borrow_mut().insert(pid);
        socket.set_nonblocking(true)?;
        let mut helper = Helper { pid, socket: UnixStream::from_std(socket)? };
        helper.order(message, stdio).await?;
        Ok(helper)
    }
}
