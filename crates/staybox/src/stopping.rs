//! Stops and removes containers, and waits until that is so.

use std::time::Duration;

use staybox_protocol::{Reply, Request, Role, StopWhen};

use crate::call::Call;
use crate::connection::Connection;
use crate::context::Context;
use crate::engine::{Container, DEADLINE, Engine, Phase, Removal};
use crate::patience::Patience;
use crate::sighting::{Kind, Sighting};
use crate::{Error, ErrorKind, Result, bridge, link};

const LINK_PATIENCE: Duration = Duration::from_secs(2);

/// Connects to a running guest without counting as use.
pub(crate) async fn observe(context: &Context, it: &Sighting) -> Result<Connection> {
    let directory = context.state.task(&it.container.name);
    if !context.settings.bridge_only
        && let Some(connection) = link::connect(&directory, Role::Observer, LINK_PATIENCE).await
    {
        // An ephemeral sandbox has no memo, and no other container ever has its name.
        let is_known = |memo: crate::state::Memo| {
            memo.id == it.container.id && memo.linked_boot == Some(connection.boot)
        };
        if it.kind == Kind::Ephemeral || directory.memo().is_some_and(is_known) {
            return Ok(connection);
        }
    }
    bridge::connect(&*context.engine, it, Role::Observer).await
}

/// Has the guest stop, if it agrees. It decides, because only it can do so without a gap in
/// which a command might start.
pub(crate) async fn ask_to_stop(context: &Context, it: &Sighting, when: StopWhen) -> Result<()> {
    let engine = &*context.engine;
    if !it.is_live() {
        return Ok(());
    }
    if it.container.phase == Phase::Paused {
        engine.unpause(&it.container).await?;
    }
    if it.kind == Kind::Stock {
        // There is no guest to ask, so nothing can show that it is unused.
        return match when {
            StopWhen::Unused => Err(Error::new(ErrorKind::Busy, "Hermes may be using it")),
            StopWhen::NoCommands => engine.stop(&it.container).await,
        };
    }
    let ask = async {
        let connection = observe(context, it).await?;
        let mut call = Call::start(&connection, &Request::Stop(when), None)?;
        match call.reply().await? {
            Reply::Done => Ok(()),
            _ => Err(call.unexpected()),
        }
    };
    match ask.await {
        // Its guest cannot end a placeholder that is PID 1.
        Ok(()) if it.kind == Kind::Adopted => engine.stop(&it.container).await,
        Ok(()) => wait_until_stopped(engine, &it.container, DEADLINE).await,
        Err(error) if error.kind() == ErrorKind::Busy => {
            Err(error.with_hint("wait for it to finish, or use --force"))
        }
        // It may have been on its way out already.
        Err(error) => wait_until_stopped(engine, &it.container, LINK_PATIENCE).await.or(Err(error)),
    }
}

async fn wait_until_stopped(engine: &dyn Engine, was: &Container, limit: Duration) -> Result<()> {
    // A new finish time shows that it did stop, although someone has woken it since.
    let finished = |it: &Container| it.details.as_ref().and_then(|details| details.finished);
    let has_stopped = |now: Container| {
        !matches!(now.phase, Phase::Running | Phase::Paused | Phase::Unsettled)
            || finished(&now) != finished(was)
    };
    wait_for(engine, was, limit, "stop", |now| now.is_none_or(has_stopped)).await
}

/// Removes a container, and waits until it is gone. Returns `false` if it runs, unless forced.
pub(crate) async fn remove(
    engine: &dyn Engine,
    container: &Container,
    force: bool,
) -> Result<bool> {
    if engine.remove(container, force).await? == Removal::Refused {
        return Ok(false);
    }
    wait_for(engine, container, DEADLINE, "go away", |now| now.is_none()).await?;
    Ok(true)
}

async fn wait_for(
    engine: &dyn Engine,
    container: &Container,
    limit: Duration,
    verb: &str,
    is_done: impl Fn(Option<Container>) -> bool,
) -> Result<()> {
    let patience = Patience::new(limit);
    while !is_done(engine.refresh(container).await?) {
        if !patience.pause().await {
            let message = format!("{} did not {verb} on {}", container.name, engine.address());
            let hint = "try again with --force, or see the engine's log";
            return Err(Error::new(ErrorKind::TimedOut, message).with_hint(hint));
        }
    }
    Ok(())
}
