//! A command whose helper has been killed, as `kill -9 -1` or `pkill` does in passing.
//!
//! Its processes fall to the guest, where only their age tells them from others. That cannot be
//! trusted for long, so the command has a moment to end by itself, and is then killed.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::kill;
use super::pool::Helpers;
use crate::sys::procfs::{self, Process};

const GRACE: Duration = Duration::from_secs(2);
/// How long processes that are stuck in the kernel are waited for.
const KILL_DEADLINE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(5);

pub struct Orphan {
    main: i32,
    started: Instant,
    kill_at: Instant,
}

impl Orphan {
    pub fn new(main: i32, started: Instant) -> Self {
        Self { main, started, kill_at: Instant::now() + GRACE }
    }

    pub fn end_grace(&mut self) {
        self.kill_at = self.kill_at.min(Instant::now());
    }

    /// Waits until no process of it is left, and gives the main one's status. Cancel safe.
    pub async fn wait(&self, helpers: &Helpers) -> ExitStatus {
        let status = || helpers.orphan_status(self.main, self.started);
        while status().is_none() && Instant::now() < self.kill_at {
            sleep(POLL).await;
        }
        let earliest = procfs::ticks_ago(self.started.elapsed());
        let is_stray = |it: &Process| {
            it.parent.cast_unsigned() == std::process::id()
                && it.start_ticks >= earliest
                && !helpers.contains(it.pid)
        };
        loop {
            let found_any = kill::remains(self.main, is_stray);
            if !found_any && status().is_some() {
                break;
            }
            // Also lets the guest reap a main process that has just ended.
            sleep(POLL).await;
            if !found_any || self.kill_at.elapsed() > KILL_DEADLINE {
                break;
            }
        }
        ExitStatus::from_raw(status().unwrap_or(libc::SIGKILL))
    }
}
