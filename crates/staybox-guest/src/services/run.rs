//! Commands in the foreground.

use std::future::pending;

use staybox_protocol::{
    Caller, Channel, Command, Control, Controls, Detach, Failure, Inbox, Item, JobReply, Reply,
    Sender, Stream,
};

use super::jobs::{Jobs, NewJob, Record};
use crate::activity::{Client, Tracker};
use crate::command::{Input, Launch, Launcher, NOT_FOUND, Output, Search};
use crate::session::OpenSession;

/// How a command leaves the foreground.
enum End {
    /// The host has been told its exit status.
    Reported,
    /// The host left before that.
    Abandoned,
    /// It could not be ended, and runs on.
    Immune(Failure),
    Detached(Box<NewJob>, Detach),
}

/// Runs a command in the foreground. If the host leaves before it has heard the end, the whole
/// tree is killed.
pub async fn serve(
    launcher: &'static Launcher,
    jobs: &'static Jobs,
    activity: &Tracker,
    client: &Client,
    caller: &Caller,
    command: Command,
    stream: Stream,
) -> Result<(), Failure> {
    let Stream { sender, inbox, mut controls } = stream;
    let counted = (activity.commands.enter(), client.commands.enter());
    let mut launch = Launch::prepare(launcher, command, caller, &sender).await?;
    let mut session = OpenSession::open(&mut launch, &sender).await?;
    // One with a stdin cannot become a job, which would lose the input that is on its way.
    let record = (!launch.command.stdin).then(|| Record::of(&launch));
    let search = Search::of(&launch);
    let (mut running, mut stdio) = launch.start().await?;
    let feeding = feed(inbox, stdio.stdin.take());
    let refused = running.tree.kill_refused();
    let attend = async {
        let mut news = Reply::Started;
        let exit = loop {
            // The timeout must not wait for a host that has stopped reading.
            let report = async {
                let _ = sender.reply(news).await;
                tokio::join!(
                    forward(Some(&stdio.stdout), Channel::Main, &sender),
                    forward(stdio.stderr.as_ref(), Channel::Stderr, &sender),
                )
            };
            let finish = running.finish(&stdio, async || next_control(&mut controls).await);
            let detach = match tokio::join!(finish, report).0 {
                Ok(exit) => break exit,
                Err(detach) => detach,
            };
            stdio.unseal();
            match record.clone().map(|record| jobs.create(record, detach.last_id)) {
                Some(Ok(job)) => return End::Detached(job.into(), detach),
                _ => news = Reply::Job(JobReply::NotDetached),
            }
        };
        if activity.is_stopping() {
            // The command did not end by itself. The host is to report a sandbox that stopped.
            pending::<()>().await;
        }
        if let Some(cause) = (exit.code == NOT_FOUND).then(|| search.likely_cause()).flatten() {
            let _ = sender.reply(Reply::Notice(cause)).await;
        }
        if let Some(session) = session.take() {
            session.close(&sender).await;
        }
        sender.reply(Reply::Exited(exit)).await.map_or(End::Abandoned, |()| End::Reported)
    };
    let end = tokio::select! {
        biased;
        () = sender.closed() => End::Abandoned,
        () = feeding => End::Abandoned,
        failure = refused => End::Immune(failure),
        end = attend => end,
    };
    match end {
        End::Reported => {}
        End::Abandoned => {
            let refused = running.tree.kill_refused();
            tokio::select! {
                () = running.tree.kill() => {}
                _ = refused => {}
            }
        }
        End::Immune(failure) => {
            stdio.drain_in_background();
            return Err(failure);
        }
        End::Detached(job, detach) => {
            if !detach.keeps_timeout {
                running.lift_timeout();
            }
            let info = jobs.adopt(*job, running, stdio, session);
            drop(counted);
            let _ = sender.reply(Reply::Job(JobReply::Status(info))).await;
            return Ok(());
        }
    }
    stdio.drain_in_background();
    Ok(())
}

/// A request to detach is the error, since it is not for the command itself to obey.
async fn next_control(controls: &mut Controls) -> Result<Control, Detach> {
    match controls.next().await {
        Some(Control::Detach(detach)) => Err(detach),
        Some(control) => Ok(control),
        None => pending().await,
    }
}

async fn forward(output: Option<&Output>, channel: Channel, sender: &Sender) {
    let Some(output) = output else { return };
    while let Some(bytes) = output.next().await {
        if sender.data(channel, bytes).await.is_err() {
            return;
        }
    }
}

/// Passes stdin on, at the pace at which the command reads it. Returns when the stream is closed.
async fn feed(mut inbox: Inbox, mut stdin: Option<Input>) {
    while let Some(item) = inbox.next().await {
        match (item, &mut stdin) {
            (Item::Data(_, bytes), Some(input)) => {
                // What a command will not read is dropped, so that the host is never stuck.
                if input.write(&bytes).await.is_err() {
                    stdin = None;
                }
            }
            _ => {
                if let Some(input) = stdin.take() {
                    input.close().await;
                }
            }
        }
    }
}
