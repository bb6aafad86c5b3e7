//! File requests.
//!
//! The guest has one thread, so nothing here may block: only regular files and directories are
//! opened, and long work yields between pieces.

mod copy;
mod place;
mod read;
mod remove;
mod rights;
mod stop;
mod write;

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use staybox_protocol::{
    Caller, Failure, FailureKind, FileAction, FileRequest, Inbox, Reply, Sender, Stream,
};

use self::place::Lookup;
use self::stop::Stop;
use crate::activity::{Client, Count, Tracker};
use crate::command::Defaults;
use crate::sys::failure::failure;

pub async fn serve(
    defaults: &Defaults,
    activity: &Tracker,
    client: &Client,
    caller: &Caller,
    request: FileRequest,
    stream: Stream,
) -> Result<(), Failure> {
    let FileRequest { user, path, action } = request;
    let Stream { sender, mut inbox, .. } = stream;
    let user = defaults.user(user.as_deref(), caller)?;
    let start = defaults.workdir.as_os_str().as_bytes();
    let lookup = Lookup { path: &path, start, plain_user: user.uid != 0 };
    // Whatever moves or changes files holds up a stop, as a command does.
    let is_work = !matches!(action, FileAction::List | FileAction::Stat { .. });
    let counted = is_work
        .then(|| [&activity.commands, &client.commands, &activity.transfers].map(Count::enter));
    let outcome = tokio::select! {
        biased;
        outcome = rights::as_user(&user, act(&action, lookup, &sender, &mut inbox)) => Some(outcome?),
        // Dropping the work removes what it had half made.
        () = activity.stopping() => None,
    };
    drop(counted);
    // The host is to report a sandbox that stopped.
    let Some(outcome) = outcome else { return std::future::pending().await };
    match outcome {
        Ok(()) => _ = sender.reply(Reply::Done).await,
        Err(Stop::Cancelled) => {}
        Err(Stop::Failed(below, cause)) => return Err(explain(&action, &path, &below, cause)),
    }
    Ok(())
}

async fn act(
    action: &FileAction,
    path: Lookup<'_>,
    sender: &Sender,
    inbox: &mut Inbox,
) -> Result<(), Stop> {
    match action {
        FileAction::Read { offset, length } => read::read(path, *offset, *length, sender).await,
        FileAction::Write => write::write(path, None, sender, inbox).await,
        FileAction::WriteWithMode(mode) => {
            write::write(path, Some(rustix::fs::Mode::from_raw_mode(*mode)), sender, inbox).await
        }
        FileAction::List => read::list(path, sender).await,
        FileAction::Stat { follow } => read::stat(path, *follow, sender).await,
        FileAction::Remove { recursive } => tokio::select! {
            biased;
            () = sender.closed() => Err(Stop::Cancelled),
            removed = remove::remove(path, *recursive) => removed,
        },
        FileAction::Pack { follow } => copy::pack(path, *follow, sender).await,
        FileAction::Unpack { name } => copy::unpack(path, name.as_deref(), sender, inbox).await,
    }
}

fn explain(action: &FileAction, path: &[u8], below: &Path, cause: io::Error) -> Failure {
    let verb = match action {
        FileAction::Read { .. } | FileAction::Pack { .. } => "read",
        FileAction::Write | FileAction::WriteWithMode(_) | FileAction::Unpack { .. } => "write",
        FileAction::List => "list",
        FileAction::Stat { .. } => "look at",
        FileAction::Remove { .. } => "remove",
    };
    let kind = match cause.kind() {
        io::ErrorKind::ReadOnlyFilesystem => Some(FailureKind::PermissionDenied),
        io::ErrorKind::DirectoryNotEmpty => Some(FailureKind::IsADirectory),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidFilename => Some(FailureKind::Invalid),
        _ => None,
    };
    let mut path = PathBuf::from(OsStr::from_bytes(path));
    path.extend(below);
    let failure = failure(format_args!("cannot {verb} {} in the sandbox", path.display()), cause);
    Failure { kind: kind.unwrap_or(failure.kind), ..failure }
}
