//! A mount keeps the folder that it was given, even once that is deleted or renamed. Only a new
//! start mounts what is at its path now.

use staybox_protocol::{Reply, Request, StopWhen};

use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::lifecycle::context::Context;
use crate::model::spec::{Mount, Spec};
use crate::store::provisioned::Source;
use crate::transport::call::Call;
use crate::transport::connection::Connection;

/// Stops the sandbox, for the caller to wake it, unless that would end a process or be in vain.
pub(crate) async fn remount(
    context: &Context,
    connection: &Connection,
    spec: &Spec,
    stale: &Source,
) -> Result<()> {
    super::check_mounts(context, spec).await?;
    let refusal = |hint| {
        let message = format!("{} was replaced, and the sandbox still has the old one", stale.path);
        Error::new(ErrorKind::Drift, printable(&message)).with_hint(hint)
    };
    if !context.settings.persistent {
        return Err(refusal("close this sandbox, and open another"));
    }
    let ask = async |request| Call::start(connection, &request, None)?.reply().await;
    let stop_if_idle = async {
        match ask(Request::Status).await? {
            Reply::Status(activity) if activity.processes + activity.commands == 0 => {
                ask(Request::Stop(StopWhen::NoCommands)).await
            }
            _ => Err(Error::new(ErrorKind::Busy, "processes are running")),
        }
    };
    match stop_if_idle.await {
        Err(error) if error.kind() == ErrorKind::Busy => Err(refusal(
            "end its processes, as `staybox stop` does; the next command then mounts the new one",
        )),
        // Another caller was quicker.
        Err(error) if error.kind() == ErrorKind::Lost => Ok(()),
        outcome => outcome.map(drop),
    }
}

pub(crate) fn is_gone(mount: &Mount) -> bool {
    mount.is_host_path() && Source::at(&mount.source).is_some_and(|it| it.inode.is_none())
}
