//! Holds all but staybox's own processes still, for as long as a host keeps asking. So a host that
//! is killed or suspended leaves nothing frozen. It uses signals, which need no cgroup and work on
//! every engine.
//!
//! A shell takes a child that stops for one that its user has suspended. So parents stop before
//! their children, and go on after them.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use staybox_protocol::{FREEZE_LEASE, Failure, FailureKind, Item, Reply, Sender, Stream};
use tokio::sync::RwLock;
use tokio::time::{Instant, sleep, timeout};

use crate::command::Launcher;
use crate::process::Census;
use crate::sys::procfs::Process;

const DEADLINE: Duration = Duration::from_secs(10);
/// How long a process that the kernel keeps waiting gets. It will stop before it does anything more.
const BLOCKED_FOR: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Freezer(RwLock<()>);

impl Freezer {
    pub async fn serve(
        &self,
        launcher: &Launcher,
        census: &Census,
        Stream { sender, mut inbox, .. }: Stream,
    ) -> Result<(), Failure> {
        if std::process::id() != 1 {
            return Err(Failure::new(FailureKind::Invalid, "another tool made this container"));
        }
        let _frozen = self.0.write().await;
        // A command that was admitted a moment ago may have no process yet.
        let _no_starts =
            timeout(DEADLINE, launcher.starts.write()).await.map_err(|_| restless())?;
        let mut stopped = Stopped(Vec::new());
        stopped.stop_all(census).await?;
        let _ = sender.reply(Reply::Started).await;
        let silent = |_| Failure::new(FailureKind::Busy, "the host has gone silent");
        while let Some(Item::Data(..)) =
            timeout(FREEZE_LEASE, inbox.next()).await.map_err(silent)?
        {}
        let _ = sender.reply(Reply::Done).await;
        Ok(())
    }

    /// Waits until nothing is frozen. Returns whether the host still wants its answer.
    pub async fn admit(&self, sender: &Sender) -> bool {
        if self.0.try_read().is_ok() {
            return true;
        }
        tokio::select! {
            biased;
            () = sender.closed() => false,
            _ = self.0.read() => true,
        }
    }
}

/// The processes that go on when this is dropped, in the order in which they were stopped.
struct Stopped(Vec<i32>);

impl Stopped {
    async fn stop_all(&mut self, census: &Census) -> Result<(), Failure> {
        let (began, mut signalled) = (Instant::now(), BTreeSet::new());
        let mut last_signal = began;
        while began.elapsed() < DEADLINE {
            let is_late = last_signal.elapsed() >= BLOCKED_FOR;
            let is_moving = |it: &Process| {
                let may_be_blocked = is_late && signalled.contains(&it.pid);
                !is_still(it.pid, may_be_blocked)
            };
            let moving: Vec<_> = census.work()?.into_iter().filter(is_moving).collect();
            if moving.is_empty() {
                return Ok(());
            }
            let pids = BTreeSet::from_iter(moving.iter().map(|it| it.pid));
            for process in moving.iter().filter(|it| !pids.contains(&it.parent)) {
                send(process.pid, Signal::STOP);
                if signalled.insert(process.pid) {
                    self.0.push(process.pid);
                    last_signal = Instant::now();
                }
            }
            sleep(Duration::from_millis(1)).await;
        }
        Err(restless())
    }
}

fn restless() -> Failure {
    Failure::new(FailureKind::Busy, "the sandbox's processes would not hold still")
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|pid| send(*pid, Signal::CONT));
    }
}

fn send(pid: i32, signal: Signal) {
    // One that has just ended needs none.
    let _ = Pid::from_raw(pid).map(|pid| kill_process(pid, signal));
}

/// Whether none of its threads runs.
fn is_still(pid: i32, may_be_blocked: bool) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| std::fs::read(thread.path().join("stat")).ok()).all(|stat| {
        let name_ends = stat.iter().rposition(|byte| *byte == b')');
        match name_ends.and_then(|at| stat.get(at + 2)) {
            Some(b'R' | b'S') => false,
            Some(b'D') => may_be_blocked,
            _ => true,
        }
    })
}
