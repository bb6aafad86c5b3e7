//! One command's processes.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::Signal;
use staybox_protocol::{Failure, FailureKind, encode};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::kill;
use super::plan::{Plan, Report, Step};
use super::pool::{Helper, Helpers};
use crate::sys::signals;

/// How long each round of killing waits for the tree to be empty. In all, about five seconds.
const KILL_ROUNDS_MILLIS: [u64; 8] = [20, 40, 80, 160, 320, 640, 1280, 2560];

/// A main process and all of its descendants. Dropping it lets them run on.
pub struct ProcessTree {
    helpers: &'static Helpers,
    /// Gone once the tree is empty.
    helper: Option<Helper>,
    main: i32,
    status: Option<ExitStatus>,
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
        let assigned = helpers.assign(&message, &descriptors).await;
        drop(descriptors);
        let mut helper = assigned.map_err(|error| Step::Fork.failure(plan, error))?;
        match helper.report().await {
            Some(Report::Started { pid }) => {
                Ok(Self { helpers, helper: Some(helper), main: pid, status: None })
            }
            Some(Report::Failed(step, errno)) => {
                helpers.release(helper);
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
