//! Background jobs: commands that belong to no connection, and whose output goes to a log.

mod job;
mod log;
mod record;
mod supervise;
mod table;

use std::io;
use std::time::Duration;

pub use record::Record;
use staybox_protocol::{
    CHUNK, Caller, Channel, Failure, FailureKind, Inbox, Item, JobAction, JobInfo, JobReply,
    JobRequest, LogRange, Reply, Sender, Stream,
};
pub use supervise::Jobs;
pub use table::NewJob;
use tokio::time::{Instant, sleep};

use self::job::Job;
use crate::sys::failure::failure;
use crate::sys::tcp;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub async fn serve(
    jobs: &'static Jobs,
    caller: &Caller,
    request: JobRequest,
    stream: Stream,
) -> Result<(), Failure> {
    let Stream { sender, inbox, .. } = stream;
    match request {
        JobRequest::Start { command, input } => {
            report(jobs.start(command, input, 0, caller, &sender).await?, &sender).await;
        }
        JobRequest::StartAfter { last_id, command, input } => {
            report(jobs.start(command, input, last_id, caller, &sender).await?, &sender).await;
        }
        JobRequest::List => {
            for job in jobs.table.all() {
                report(job.info(), &sender).await;
            }
            let _ = sender.reply(Reply::Done).await;
        }
        JobRequest::Act(id, action) => {
            let job = jobs.table.find(id)?;
            tokio::select! {
                biased;
                done = act(&job, action, &sender, inbox) => done?,
                () = sender.closed() => return Ok(()),
            }
            report(job.info(), &sender).await;
        }
    }
    Ok(())
}

async fn report(info: JobInfo, sender: &Sender) {
    let _ = sender.reply(Reply::Job(JobReply::Status(info))).await;
}

async fn act(job: &Job, action: JobAction, sender: &Sender, inbox: Inbox) -> Result<(), Failure> {
    match action {
        JobAction::Status => {}
        JobAction::Wait => job.until(|job| !job.is_running()).await,
        JobAction::Kill => job.kill().await?,
        JobAction::Read(range) => send_log(job, range, sender)
            .await
            .map_err(|error| failure(format_args!("cannot read the log of {job}"), error))?,
        JobAction::Write => write_input(job, inbox).await?,
        JobAction::CloseInput => job.close_input().await,
        JobAction::Input => _ = sender.reply(Reply::Job(job.describe_input())).await,
        JobAction::Resize(size) => job.resize(size),
        JobAction::WaitForPort(port) => wait_for_port(job, port, sender)
            .await
            .map_err(|error| failure("cannot list the sandbox's sockets", error))?,
    }
    Ok(())
}

/// It looks and does not connect: a debugger, say, takes its first connection for its client.
async fn wait_for_port(job: &Job, port: u16, sender: &Sender) -> io::Result<()> {
    let began = Instant::now();
    while !tcp::is_listening(port)? {
        if !job.has_processes() {
            return Ok(());
        }
        sleep((began.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
    let _ = sender.reply(Reply::Job(JobReply::Listening)).await;
    Ok(())
}

async fn send_log(job: &Job, range: LogRange, sender: &Sender) -> io::Result<()> {
    let file = job.open_log()?;
    let mut position = job.log().locate(&file, range)?;
    let mut left = range.limit.unwrap_or(u64::MAX);
    let mut end = None;
    let mut is_placed = false;
    loop {
        let log = job.log();
        if !(range.follow && job.is_running()) {
            // What is written from now on could keep a slow reader here for ever.
            end.get_or_insert(log.end());
        }
        let last = end.unwrap_or(log.end());
        let dropped = log.start().min(last).saturating_sub(position);
        if dropped > 0 || !is_placed {
            (position, is_placed) = (position + dropped, true);
            let _ = sender.reply(Reply::Job(JobReply::Offset { offset: position, dropped })).await;
        } else if left > 0 && position < last {
            let bytes = log.read(&file, position, left.min(last - position).min(CHUNK as u64))?;
            position += bytes.len() as u64;
            left -= bytes.len() as u64;
            if sender.data(Channel::Main, bytes).await.is_err() {
                return Ok(());
            }
        } else if left > 0 && end.is_none() {
            job.until(|job| job.log().end() > position || !job.is_running()).await;
        } else {
            return Ok(());
        }
    }
}

async fn write_input(job: &Job, mut inbox: Inbox) -> Result<(), Failure> {
    let write = async {
        // The lock keeps one request's bytes together.
        let mut stdin = job.stdin.lock().await;
        let stdin = stdin.as_mut()?;
        let mut is_first = true;
        while let Some(Item::Data(_, bytes)) = inbox.next().await {
            if std::mem::take(&mut is_first) {
                job.input_offset.set(job.log().end());
            }
            stdin.write(&bytes).await.ok()?;
        }
        Some(())
    };
    let written = tokio::select! {
        biased;
        written = write => written,
        () = job.until(|job| !job.is_running()) => None,
    };
    written.ok_or_else(|| {
        let why = if job.is_running() { "has no open stdin" } else { "is over" };
        Failure::new(FailureKind::Invalid, format!("{job} {why}"))
    })
}
