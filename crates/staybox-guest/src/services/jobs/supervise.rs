//! A job from its start until its last process is gone.

use std::convert::Infallible;
use std::fs::File;
use std::future::pending;

use staybox_protocol::{Caller, Command, Failure, JobInfo, JobPhase, Program, Sender};
use tokio::task::{spawn_local, yield_now};

use super::job::Job;
use super::record::{Record, now};
use super::table::{NewJob, Table};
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

    /// Starts a command as a job, with an id above `last_id`.
    pub(super) async fn start(
        &'static self,
        command: Command,
        input: Option<Vec<u8>>,
        last_id: u64,
        caller: &Caller,
        sender: &Sender,
    ) -> Result<JobInfo, Failure> {
        let mut launch = Launch::prepare(self.launcher, command, caller, sender).await?;
        let session = OpenSession::open(&mut launch, sender).await?;
        self.launch(launch, session, input, last_id).await
    }

    /// Starts a script that no client has asked for.
    pub async fn start_script(
        &'static self,
        script: &str,
        login: bool,
    ) -> Result<JobInfo, Failure> {
        let command = Command::new(Program::Script(script.into()));
        let mut launch = Launch::new(self.launcher, command, &Caller::default())?;
        if login {
            // If the profile is at fault, the first command says so.
            launch.log_in(&Caller::default()).await?;
        }
        self.launch(launch, None, None, 0).await
    }

    async fn launch(
        &'static self,
        mut launch: Launch,
        session: Option<OpenSession>,
        input: Option<Vec<u8>>,
        last_id: u64,
    ) -> Result<JobInfo, Failure> {
        launch.command.merge_stderr = true;
        let new = self.create(Record::of(&launch), last_id)?;
        let _starting = self.activity.jobs.enter();
        let (running, stdio) = launch.start().await.inspect_err(|_| new.job.delete())?;
        // It is never saved: a job that ends hours later must not turn its session back.
        Ok(self.supervise(new, running, stdio, input, || drop(session)))
    }

    /// Gives a job its id and its file. Nobody sees it yet.
    pub fn create(&self, record: Record, last_id: u64) -> Result<NewJob, Failure> {
        self.table.create(record, last_id).map_err(|error| failure("cannot record the job", error))
    }

    /// Takes over a command from the foreground. Whoever began it there expects it to leave its
    /// session as it would have.
    pub fn adopt(
        &'static self,
        new: NewJob,
        running: Running,
        stdio: Stdio,
        session: Option<OpenSession>,
    ) -> JobInfo {
        let at_end = || session.into_iter().for_each(OpenSession::close_unless_overtaken);
        self.supervise(new, running, stdio, None, at_end)
    }

    fn supervise(
        &'static self,
        NewJob { mut job, file }: NewJob,
        mut running: Running,
        mut stdio: Stdio,
        input: Option<Vec<u8>>,
        at_end: impl FnOnce() + 'static,
    ) -> JobInfo {
        (job.stdin, job.is_terminal) = (stdio.stdin.take().into(), stdio.is_terminal());
        let job = self.table.insert(job);
        let (info, counted) = (job.info(), self.activity.jobs.enter());
        spawn_local(async move {
            tokio::select! {
                biased;
                () = job.feed(input) => {}
                () = job.see_to_its_end(self.activity, &mut running, &stdio, &file) => {}
            }
            at_end();
            drop(counted);
            job.stdin.lock().await.take();
            job.see_off_the_rest(&mut running, &stdio, &file).await;
            self.table.retire(&job);
        });
        info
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
        let orders = async || Ok::<_, Infallible>(self.next_order().await);
        let (Ok(exit), ()) = tokio::join!(running.finish(stdio, orders), self.keep(stdio, file));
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
        stdio.unseal();
        let emptied = async {
            while !running.tree.is_empty() {
                tokio::select! {
                    () = running.tree.emptied() => {}
                    () = self.kill_order.notified() => running.tree.kill().await,
                }
            }
            stdio.seal();
        };
        tokio::join!(emptied, self.keep(stdio, file));
        self.update(file, |record| record.has_processes = false);
    }

    /// Logs the output, until that is sealed.
    async fn keep(&self, stdio: &Stdio, file: &File) {
        let log = async |output: Option<&Output>| {
            let Some(output) = output else { return };
            while let Some(bytes) = output.next().await {
                self.update(file, |record| record.append(file, &bytes));
                // Files do not block, so nothing else makes a flood give way.
                yield_now().await;
            }
        };
        tokio::join!(log(Some(&stdio.stdout)), log(stdio.stderr.as_ref()));
    }
}
