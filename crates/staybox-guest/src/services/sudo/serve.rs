//! The guest's side.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rustix::process::Signal;
use staybox_protocol::{Caller, Command, Failure, Program, decode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::message::{Answer, Directory, LARGEST_ORDER, Order, framed};
use crate::command::{Launch, Launcher};
use crate::process::ProcessTree;
use crate::sys::descriptors;

const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const ORDER_DEADLINE: Duration = Duration::from_secs(60);

/// Serves clients for as long as the guest runs, since a program that is stopping may need one.
pub async fn listen(launcher: &'static Launcher, listener: UnixListener) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(spawn_local(serve(launcher, client))),
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
}

async fn serve(launcher: &'static Launcher, mut client: UnixStream) {
    let Ok(Ok((order, stdio))) = timeout(ORDER_DEADLINE, receive(&mut client)).await else {
        return;
    };
    match start(launcher, order, stdio).await {
        Ok(mut tree) => {
            if attend(&mut tree, &mut client).await.is_err() {
                tree.kill().await;
            }
        }
        Err(failure) => drop(client.write_all(&framed(&Answer::Failed(failure.message))).await),
    }
}

async fn receive(client: &mut UnixStream) -> io::Result<(Order, Vec<OwnedFd>)> {
    let mut length = [0; size_of::<usize>()];
    let first = || descriptors::receive(&*client, &mut length);
    let (received, stdio) = client.async_io(Interest::READABLE, first).await?;
    client.read_exact(&mut length[received..]).await?;
    let length = usize::from_ne_bytes(length);
    if length > LARGEST_ORDER || stdio.len() != 3 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length];
    client.read_exact(&mut body).await?;
    Ok((decode(&body).map_err(io::Error::other)?, stdio))
}

async fn start(
    launcher: &'static Launcher,
    order: Order,
    stdio: Vec<OwnedFd>,
) -> Result<ProcessTree, Failure> {
    let Order { user, args, env, directory, umask, terminal } = order;
    let command = Command { user: Some(user), env, ..Command::new(Program::Argv(args)) };
    let mut launch = Launch::new(launcher, command, &Caller::default())?;
    launch.user.umask |= umask;
    let inherits_directory = matches!(directory, Directory::Inherited(_));
    launch.directory = match directory {
        Directory::Inherited(path) | Directory::Chosen(path) => OsString::from_vec(path).into(),
        Directory::Home => Some(launch.home()).filter(|it| it.is_dir()).unwrap_or("/".into()),
    };
    let plan = crate::process::Plan { terminal, inherits_directory, ..launch.plan()? };
    ProcessTree::spawn(launcher.helpers, &plan, stdio).await
}

/// Returns once no process is left. It fails if the client goes before that.
async fn attend(tree: &mut ProcessTree, client: &mut UnixStream) -> io::Result<()> {
    let status = loop {
        tokio::select! {
            biased;
            status = tree.wait() => break status.into_raw(),
            number = client.read_u8() => {
                if let Some(signal) = Signal::from_named_raw(number?.into()) {
                    tree.signal(signal);
                }
            }
        }
    };
    client.write_all(&framed(&Answer::Exited { status, was_last: tree.is_empty() })).await?;
    while !tree.is_empty() {
        tokio::select! {
            biased;
            () = tree.emptied() => {}
            late_signal = client.read_u8() => drop(late_signal?),
        }
    }
    Ok(())
}
