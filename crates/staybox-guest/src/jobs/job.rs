//! One job, from its start until its last process is gone.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::future::pending;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use staybox_protocol::{Command, Control, Failure, FailureKind, JobInfo, JobPhase, Sender};
use tokio::sync::{Mutex, Notify};
use tokio::task::{spawn_local, yield_now};
use tokio::time::timeout;

use super::log::Log;
use super::record::Record;
use crate::command::{Input, Launch, Output, Running, Stdio};
use crate::failure::failure;
use crate::serve::Guest;
use crate::session::Visit;

/// Longer than a tree is given to die.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

pub struct Job {
    path: PathBuf,
    record: RefCell<Record>,
    changed: Notify,
    is_condemned: Cell<bool>,
    kill_order: Notify,
    pub stdin: Mutex<Option<Input>>,
    /// Orders the jobs that end within one second.
    pub place_among_ends: Cell<u64>,
}

impl Job {
    pub fn new(path: PathBuf, record: Record) -> Self {
        Self {
            path,
            record: record.into(),
            changed: Notify::new(),
            is_condemned: false.into(),
            kill_order: Notify::new(),
            stdin: Mutex::default(),
            place_among_ends: 0.into(),
        }
    }

    pub async fn start(
        guest: &'static Guest,
        mut command: Command,
        input: Option<Vec<u8>>,
        sender: &Sender,
    ) -> Result<Rc<Self>, Failure> {
        command.merge_stderr = true;
        let mut launch = Launch::new(guest, command)?;
        // It is never saved: a job that ends hours later must not turn its session back.
        let visit = Visit::begin(&mut launch, sender).await?;
        let record = Record::new(&launch.command.program, &launch.user.name, now());
        let (job, file) =
            guest.jobs.create(record).map_err(|error| failure("cannot record the job", error))?;
        let counted = guest.activity.jobs.enter();
        let (mut running, mut stdio) = launch.start().await.inspect_err(|_| job.delete())?;
        let job = guest.jobs.insert(Self { stdin: stdio.stdin.take().into(), ..job });
        let started = job.clone();
        spawn_local(async move {
            tokio::select! {
                biased;
                () = job.feed(input) => {}
                () = job.see_to_its_end(guest, &mut running, &stdio, &file) => {}
            }
            drop((counted, visit));
            job.stdin.lock().await.take();
            job.see_off_the_rest(&mut running, &stdio, &file).await;
            guest.jobs.retire(&job);
        });
        Ok(started)
    }

    pub fn info(&self) -> JobInfo {
        self.record.borrow().info()
    }

    pub fn log(&self) -> Log {
        self.record.borrow().log
    }

    pub fn open_log(&self) -> io::Result<File> {
        crate::regular::open(&self.path)
    }

    pub fn is_running(&self) -> bool {
        self.record.borrow().phase == JobPhase::Running
    }

    pub fn has_processes(&self) -> bool {
        self.record.borrow().has_processes
    }

    /// When it was last known to run.
    pub fn last_seen(&self) -> (u64, u64) {
        let record = self.record.borrow();
        (record.finished_at.unwrap_or(record.started_at), self.place_among_ends.get())
    }

    pub fn delete(&self) {
        let _ = std::fs::remove_file(&self.path);
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            self.changed.notified().await;
        }
    }

    /// Returns once no process is left.
    pub async fn kill(&self) -> Result<(), Failure> {
        self.is_condemned.set(true);
        self.kill_order.notify_one();
        timeout(KILL_PATIENCE, self.until(|job| !job.has_processes())).await.map_err(|_| {
            let message = format!("{self} was killed, but a process of it is stuck in the kernel");
            Failure::new(FailureKind::Busy, message)
        })
    }

    pub async fn close_input(&self) {
        if let Some(stdin) = self.stdin.lock().await.take() {
            tokio::select! {
                () = stdin.close() => {}
                () = self.until(|job| !job.is_running()) => {}
            }
        }
    }

    /// Writes the whole of its stdin, if that came with the request. It never returns.
    async fn feed(&self, input: Option<Vec<u8>>) {
        if let Some(bytes) = input
            && let Some(mut stdin) = self.stdin.try_lock().ok().and_then(|mut it| it.take())
            && stdin.write(&bytes).await.is_ok()
        {
            stdin.close().await;
        }
        pending().await
    }

    async fn see_to_its_end(
        &self,
        guest: &Guest,
        running: &mut Running,
        stdio: &Stdio,
        file: &File,
    ) {
        let orders = async || {
            self.kill_order.notified().await;
            Control::Kill
        };
        let (exit, ()) =
            tokio::join!(running.finish(stdio, orders), self.keep(&stdio.stdout, file));
        let phase = if self.is_condemned.get() && exit.signal == Some(libc::SIGKILL) {
            JobPhase::Killed(exit)
        } else if guest.activity.is_stopping() {
            JobPhase::Interrupted
        } else {
            JobPhase::Exited(exit)
        };
        self.update(file, |record| {
            (record.phase, record.finished_at) = (phase, Some(now()));
            record.has_processes = !running.tree.is_empty();
        });
    }

    /// What the main process left behind is still the job's: it is logged, and can be killed.
    async fn see_off_the_rest(&self, running: &mut Running, stdio: &Stdio, file: &File) {
        stdio.stdout.unseal();
        let emptied = async {
            while !running.tree.is_empty() {
                tokio::select! {
                    () = running.tree.emptied() => {}
                    () = self.kill_order.notified() => running.tree.kill().await,
                }
            }
            stdio.stdout.seal();
        };
        tokio::join!(emptied, self.keep(&stdio.stdout, file));
        self.update(file, |record| record.has_processes = false);
    }

    async fn keep(&self, output: &Output, file: &File) {
        while let Some(bytes) = output.next().await {
            self.update(file, |record| record.append(file, &bytes));
            // Files do not block, so nothing else makes a flood give way.
            yield_now().await;
        }
    }

    fn update(&self, file: &File, change: impl FnOnce(&mut Record)) {
        let mut record = self.record.borrow_mut();
        change(&mut record);
        // If the disk fails, the job is still served from memory.
        let _ = record.save(file);
        self.changed.notify_waiters();
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {}", self.record.borrow().id)
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
