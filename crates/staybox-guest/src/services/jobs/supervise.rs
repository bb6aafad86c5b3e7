//! A job from its start until its last process is gone.

use std::fs::File;
use std::future::pending;
use std::rc::Rc;
use std::time::SystemTime;

use staybox_protocol::{Command, Control, Failure, JobPhase, Sender};
use tokio::task::{spawn_local, yield_now};

use super::job::Job;
use super::record::Record;
use super::table::Table;
use crate::activity::Tracker;
use crate::command::{Launch, Launcher, Output, Running, Stdio};
use crate::session::OpenSession;
use crate::sys::failure::failure;

/// The sandbox's jobs, and what it takes to start more.
pub struct Jobs {
    pub(super) table: Table,
    launcher: &'static Launcher,
    activity: &'static Tracker,
}

impl Jobs {
    pub fn new(launcher: &'static Launcher, activity: &'static Tracker) -> Self {
        Self { table: Table::new(), launcher, activity }
    }

    pub(super) async fn start(
        &'static self,
        mut command: Command,
        input: Option<Vec<u8>>,
        sender: &Sender,
    ) -> Result<Rc<Job>, Failure> {
        command.merge_stderr = true;
        let mut launch = Launch::new(self.launcher, command)?;
        // It is never saved: a job that ends hours later must not turn its session back.
        let session = OpenSession::open(&mut launch, sender).await?;
        let record = Record::new(&launch.command.program, &launch.user.name, now());
        let (mut job, file) =
            self.table.create(record).map_err(|error| failure("cannot record the job", error))?;
        let counted = self.activity.jobs.enter();
        let (mut running, mut stdio) = launch.start().await.inspect_err(|_| job.delete())?;
        job.stdin = stdio.stdin.take().into();
        let job = self.table.insert(job);
        let started = job.clone();
        spawn_local(async move {
            tokio::select! {
                biased;
                () = job.feed(input) => {}
                () = job.see_to_its_end(self.activity, &mut running, &stdio, &file) => {}
            }
            drop((counted, session));
            job.stdin.lock().await.take();
            job.see_off_the_rest(&mut running, &stdio, &file).await;
            self.table.retire(&job);
        });
        Ok(started)
    }
}

impl Job {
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
        activity: &Tracker,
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
        } else if activity.is_stopping() {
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
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
