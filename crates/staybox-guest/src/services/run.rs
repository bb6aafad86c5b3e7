//! Commands in the foreground.

use std::future::pending;

use staybox_protocol::{
    Channel, Command, Control, Controls, Failure, Inbox, Item, Reply, Sender, Stream,
};

use crate::activity::{Client, Tracker};
use crate::command::{Input, Launch, Launcher, Output};
use crate::session::OpenSession;

/// Runs a command in the foreground. If the host leaves before it has heard the end, the whole
/// tree is killed.
pub async fn serve(
    launcher: &'static Launcher,
    activity: &Tracker,
    client: &Client,
    command: Command,
    stream: Stream,
) -> Result<(), Failure> {
    let Stream { sender, inbox, mut controls } = stream;
    let _counted = (activity.commands.enter(), client.commands.enter());
    let mut launch = Launch::new(launcher, command)?;
    let session = OpenSession::open(&mut launch, &sender).await?;
    let (mut running, mut stdio) = launch.start().await?;
    let feeding = feed(inbox, stdio.stdin.take());
    let attend = async {
        // The timeout must not wait for a host that has stopped reading.
        let report = async {
            let _ = sender.reply(Reply::Started).await;
            tokio::join!(
                forward(Some(&stdio.stdout), Channel::Main, &sender),
                forward(stdio.stderr.as_ref(), Channel::Stderr, &sender),
            )
        };
        let finish = running.finish(&stdio, async || next_control(&mut controls).await);
        let (exit, _) = tokio::join!(finish, report);
        if activity.is_stopping() {
            // The command did not end by itself. The host is to report a sandbox that stopped.
            pending::<()>().await;
        }
        if let Some(session) = session {
            session.close(&sender).await;
        }
        sender.reply(Reply::Exited(exit)).await
    };
    let heard = tokio::select! {
        biased;
        () = sender.closed() => false,
        () = feeding => false,
        heard = attend => heard.is_ok(),
    };
    if !heard {
        running.tree.kill().await;
    }
    stdio.drain_in_background();
    Ok(())
}

async fn next_control(controls: &mut Controls) -> Control {
    match controls.next().await {
        Some(control) => control,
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
