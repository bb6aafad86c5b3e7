//! `status`, `reset` and `expose_port`

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use staybox::{ErrorKind, Status};

use super::{Answer, Host, Refusal, jobs, snapshots};
use crate::output::{self, printable};

/// Each takes a port and a descriptor on the user's machine.
const MAX_EXPOSED_PORTS: usize = 64;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Expose {
    /// The TCP port in the sandbox.
    #[schemars(range(min = 1, max = 65535))]
    port: u16,
}

pub(super) async fn status(host: &Host) -> Answer {
    let has_container = async || host.manager.status().await.map(|it| it.and_then(|it| it.id));
    if host.opened().is_none() && has_container().await?.is_none() {
        let task = printable(host.manager.task());
        return Ok(format!("The task {task} has no container. Any other call starts one."));
    }
    let sandbox = host.sandbox().await?;
    // First, since it wakes the sandbox.
    let jobs = jobs::list(&sandbox).await?;
    let mut lines = describe(sandbox.status().await?);
    for (port, forwarder) in &*host.forwarders.lock().await {
        lines.push(format!("exposed: port {port} at http://{}", forwarder.local_addr()));
    }
    lines.extend(snapshots::lines(host).await);
    Ok(lines.iter().map(|line| printable(line) + "\n").collect::<String>() + &jobs)
}

pub(super) async fn reset(host: &Host) -> Answer {
    if host.opened().is_some_and(|sandbox| !sandbox.is_persistent()) {
        return Err(Refusal("This sandbox is ephemeral: a reset would lose its workspace.".into()));
    }
    match host.replace_container().await {
        Ok(()) => {
            Ok("The container is new. /workspace and mounted folders are as they were.".into())
        }
        // The library's hint is to force it, which is not for a model to do.
        Err(error) if error.kind() == ErrorKind::Busy => {
            Err(Refusal(format!("Nothing was reset: {error}. Try again when that has ended.")))
        }
        Err(error) => Err(error.into()),
    }
}

pub(super) async fn expose(host: &Host, Expose { port }: Expose) -> Answer {
    let mut forwarders = host.forwarders.lock().await;
    if !forwarders.contains_key(&port) {
        if forwarders.len() == MAX_EXPOSED_PORTS {
            let why = format!("{MAX_EXPOSED_PORTS} ports are exposed, which is the limit.");
            return Err(Refusal(why + " Use one of those that `status` lists."));
        }
        // The host's port is not the model's to choose: it could pose as a local service.
        forwarders.insert(port, host.sandbox().await?.forward(0, port).await?);
    }
    let address = forwarders[&port].local_addr();
    Ok(format!(
        "Port {port} is at http://{address} on the user's machine, until this connection ends."
    ))
}

fn describe(status: Status) -> Vec<String> {
    let ephemeral = "the sandbox and its files go when this connection ends";
    let fields = [
        ("task", Some(status.task)),
        ("state", Some(status.state.to_string())),
        ("ephemeral", (!status.persistent).then(|| ephemeral.to_owned())),
        ("image", status.image),
        ("network", status.network),
        ("cpus", status.cpus.map(|cpus| cpus.to_string())),
        ("memory", status.memory_bytes.map(output::size)),
        ("process limit", status.pids.map(|pids| pids.to_string())),
    ];
    let mounts = status.mounts.into_iter().map(|mount| ("mount (host:sandbox)", Some(mount)));
    let all = fields.into_iter().chain(mounts);
    all.filter_map(|(name, value)| Some(format!("{name}: {}", value?))).collect()
}
