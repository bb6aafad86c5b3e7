//! Starts the monitor that is a sandbox's gateway, and speaks to it.

use std::time::SystemTime;

use staybox_gateway::{Record, Rules};
use staybox_monitor::api::{self, Gateway, GatewayOrder, Monitor, Refreshed, Served};
use staybox_protocol::layout::BRIDGE;

use super::Values;
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::wait::DEADLINE;
use crate::engine::Gating;
use crate::lifecycle::context::Context;
use crate::model::container::Container;
use crate::model::instance::Instance;
use crate::store;
use crate::store::locks::Lock;
use crate::transport::connection::{Connection, Transport};
use crate::transport::{bridge, link};

pub(super) async fn lock(context: &Context, container: &Container) -> Lock {
    store::gateway::lock(&context.state.task(&container.name)).take(DEADLINE).await
}

/// Gives the secrets that have no value, or `None` unless that guest has a gateway with these rules.
pub(super) async fn refresh(
    context: &Context,
    container: &Container,
    connection: &Connection,
    rules: Rules,
    values: Values,
) -> Result<Option<Vec<String>>> {
    let served = Served { container: container.id.clone(), boot: connection.boot, rules, values };
    Ok(match ask(context, container, |it| it.refresh(served, false)).await? {
        Refreshed::Agreed(missing) => Some(missing),
        Refreshed::OtherRules | Refreshed::Absent => None,
    })
}

/// Gives that guest's gateway these rules, or starts one with them. The caller holds the lock.
pub(super) async fn apply(
    context: &Context,
    gating: &dyn Gating,
    it: &Instance,
    connection: &Connection,
    rules: Rules,
    values: Values,
) -> Result<Vec<String>> {
    let container = &it.container;
    let served = Served { container: container.id.clone(), boot: connection.boot, rules, values };
    let again = served.clone();
    if let Refreshed::Agreed(missing) =
        ask(context, container, |it| it.refresh(again, true)).await?
    {
        return Ok(missing);
    }
    let state = &context.settings.state_directory;
    let program = store::gateway::program(state).map_err(|cause| {
        Error::io(format!("cannot write the gateway's program in {}", state.display()), cause)
            .with_hint("free some space, or set STAYBOX_HOME to a writable directory")
    })?;
    let directory = context.state.task(&container.name);
    let is_redirected = gating.redirects();
    let start = async |socket, is_framed, shared| {
        let (served, monitor) = (served.clone(), Monitor::new(&program));
        ask(context, container, move |earlier| {
            earlier.quit();
            let order =
                GatewayOrder { served, directory: earlier.0, shared, is_framed, is_redirected };
            monitor.start_gateway(&order, socket)
        })
        .await
    };
    if connection.transport == Transport::Link
        && let Ok(socket) = link::connect_bare(&directory).await
    {
        return start(socket, false, Some(directory.shared())).await;
    }
    let by_bridge = async |program: &str| {
        let exec = gating.bare_exec(container, &[program, BRIDGE]).await?;
        start(exec.socket, exec.is_framed, None).await
    };
    let [first, second] = &bridge::programs(it);
    match by_bridge(first).await {
        Err(error) => by_bridge(second).await.or(Err(error)),
        started => started,
    }
}

pub(super) async fn end(context: &Context, container: &Container) -> Result<()> {
    ask(context, container, |it| {
        it.quit();
        Ok(())
    })
    .await
}

pub(super) async fn records(
    context: &Context,
    container: &Container,
    since: SystemTime,
) -> Result<Option<Vec<Record>>> {
    let id = container.id.clone();
    ask(context, container, move |it| it.records(id, since)).await
}

async fn ask<T: Send + 'static>(
    context: &Context,
    container: &Container,
    work: impl FnOnce(Gateway) -> api::Result<T> + Send + 'static,
) -> Result<T> {
    let gateway = Gateway(context.state.task(&container.name).path().to_owned());
    let failed = |kind| Error::new(kind, "the sandbox's gateway does not work");
    let outcome = tokio::task::spawn_blocking(|| work(gateway)).await;
    outcome.map_err(|cause| failed(ErrorKind::Io).caused_by(cause))?.map_err(|failure| {
        let is_late = failure.kind == api::FailureKind::Timeout;
        let hint = "`staybox stop` the sandbox, and the next command tries afresh";
        failed(if is_late { ErrorKind::TimedOut } else { ErrorKind::Io })
            .caused_by(printable(&failure.message))
            .with_hint(failure.hint.unwrap_or_else(|| hint.to_owned()))
    })
}
