//! One command's processes.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Duration;

use rustix::process::Signal;
use staybox_protocol::{Failure, FailureKind, encode};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use super::kill;
use super::orphan::Orphan;
use super::plan::{Plan, Report, Step};
use super::pool::{Helper, Helpers};
use crate::sys::signals;

/// How long each round of killing waits for the tree to be empty. In all, about five seconds.
const KILL_ROUNDS_MILLIS: [u64; 8] = [20, 40, 80, 160, 320, 640, 1280, 2560];
const START_ATTEMPTS: usize = 3;

/// A main process and all of its descendants. Dropping it lets them run on.
pub struct ProcessTree {
    helpers: &'static Helpers,
    /// Gone once the tree is empty.
    helper: Option<Helper>,
    /// Takes the place of a helper that is killed before the main process ends.
    orphan: Option<Orphan>,
    main: i32,
    started: Instant,
    status: Option<ExitStatus>,
    kill_refused: Rc<Notify>,
}

impl ProcessTree {
    /// Starts the main process, with `descriptors` as its 0, 1, 2 and so on. A program that cannot
    /// be executed is no failure: as in a shell, it says why on stderr and exits with 126 or 127.
    pub async fn spawn(
        helpers: &'static Helpers,
        plan: &Plan,
        descriptors: Vec<OwnedFd>,
    ) -> Result<Self, Failure> {
        let body = encode(plan);
        let message = [&body.len().to_ne_bytes(), body.as_slice()].concat();
        let started = Instant::now();
        for _ in 0..START_ATTEMPTS {
            let assigned = helpers.assign(&message, &descriptors).await;
            let mut helper = assigned.map_err(|error| Step::Fork.failure(plan, error))?;
            let (main, report) = match helper.report().await {
                Some(Report::Forked { pid }) => (Some(pid), helper.report().await),
                // QEMU makes a plain `fork` of a `vfork`, so the helper may speak before its child.
                Some(Report::Started) => match helper.report().await {
                    Some(Report::Forked { pid }) => (Some(pid), Some(Report::Started)),
                    _ => (None, None),
                },
                report => (None, report),
            };
            let (main, helper, orphan) = match (main, report) {
                (_, Some(Report::Failed(step, errno))) => {
                    helpers.release(helper);
                    return Err(step.failure(plan, io::Error::from_raw_os_error(errno)));
                }
                (Some(main), Some(_)) => (main, Some(helper), None),
                (Some(main), None) => (main, None, Some(Orphan::new(main, started))),
                // Something was killed before anything ran, so it is safe to try again.
                (None, _) => continue,
            };
            return Ok(Self {
                helpers,
                helper,
                orphan,
                main,
                started,
                status: None,
                kill_refused: Rc::default(),
            });
        }
        Err(Failure::new(FailureKind::Other, "the command was killed as it started"))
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
        self.helper.is_none() && self.orphan.is_none()
    }

    /// Waits until no process is left. Cancel safe.
    pub async fn emptied(&mut self) {
        while !self.is_empty() {
            self.hear().await;
        }
    }

    /// Signals the main process's group.
    pub fn signal(&self, signal: Signal) {
        if !self.is_empty() {
            signals::send_to_group(self.main, signal);
        }
    }

    /// Kills every process, and waits for them to be gone. After a few seconds it stops waiting
    /// for any that are stuck in the kernel; [`wait`](Self::wait) is then ready all the same.
    /// If the kill is [refused](Self::kill_refused), it waits for them to end by themselves.
    pub async fn kill(&mut self) {
        for millis in KILL_ROUNDS_MILLIS {
            // Once the main process has been reaped, its id may be somebody else's.
            let main = self.status.is_none().then_some(self.main);
            match (&self.helper, &mut self.orphan) {
                (Some(helper), _) => kill::descendants(helper.pid, main),
                (None, Some(orphan)) => orphan.end_grace(),
                (None, None) => return,
            }
            let _ = timeout(Duration::from_millis(millis), self.emptied()).await;
        }
        if self.status.is_none() && kill::is_refused(self.main) {
            self.kill_refused.notify_one();
            return self.emptied().await;
        }
        self.status.get_or_insert(ExitStatus::from_raw(libc::SIGKILL));
    }

    /// Waits until a security module has kept a kill from the main process.
    pub fn kill_refused(&self) -> impl Future<Output = Failure> + use<> {
        let refused = self.kill_refused.clone();
        async move {
            refused.notified().await;
            let message = "the command still runs: AppArmor or another policy forbids the signal \
                that would end it, so only `staybox stop --force` can";
            Failure::new(FailureKind::PermissionDenied, message)
        }
    }

    async fn hear(&mut self) {
        if let Some(orphan) = &self.orphan {
            self.status = Some(orphan.wait(self.helpers).await);
            self.orphan = None;
            return self.release();
        }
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
                self.helper = None;
                self.orphan = self.status.is_none().then(|| Orphan::new(self.main, self.started));
            }
        }
    }

    fn release(&mut self) {
        self.helpers.activity.processes_ended();
        if let Some(helper) = self.helper.take() {
            self.helpers.release(helper);
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let Some(mut helper) = self.helper.take() else { return };
        let helpers = self.helpers;
        spawn_local(async move {
            while let Some(Report::Exited { was_last: false, .. }) = helper.report().await {}
            helpers.activity.processes_ended();
        });
    }
}
