//! Stops and removes containers, and waits until that is so.

use std::time::Duration;

use staybox_protocol::{Activity, Reply, Request, Role, StopWhen};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wait::{Backoff, DEADLINE};
use crate::engine::{Engine, Removal};
use crate::lifecycle::context::Context;
use crate::lifecycle::find;
use crate::model::container::{Container, Phase};
use crate::model::foreign;
use crate::model::instance::{Instance, Kind, State};
use crate::store::state_directory::Memo;
use crate::transport::call::Call;
use crate::transport::connection::{Connection, Transport};
use crate::transport::{bridge, link};

const LINK_TIMEOUT: Duration = Duration::from_secs(2);
/// A guest takes up to 3 s to stop, and the engine a moment to notice.
const WAY_OUT: Duration = Duration::from_secs(5);

/// Puts the task's sandbox to sleep, and returns the state that it was in.
pub(crate) async fn task(context: &Context, force: bool) -> Result<Option<State>> {
    let directory = context.task_directory();
    let Some(it) = find::current(context).await? else { return Ok(None) };
    if it.kind == Kind::Foreign && it.is_live() {
        // Whoever stops it means to come back to it, so it is now a sleeper, not an orphan.
        directory.save(&Memo::new(&it.container.id, Default::default(), String::new()));
    }
    if !force {
        ask_to_stop(context, &it, StopWhen::NoCommands).await?;
    } else if it.is_live() {
        context.engine.stop(&it.container).await?;
    }
    if it.is_live() && context.engine.sleeping().is_none() {
        context
            .notifier
            .warn("the workspace is kept; this engine keeps no other file of a stopped sandbox");
    }
    Ok(Some(it.state().0))
}

/// Connects to a running guest without counting as use.
pub(crate) async fn observe(context: &Context, it: &Instance) -> Result<Connection> {
    let directory = context.state.task(&it.container.name);
    if !context.settings.bridge_only
        && let Some(connection) = link::connect(&directory, Role::Observer, LINK_TIMEOUT).await
    {
        // An ephemeral sandbox has no memo, and no other container ever has its name.
        let is_known =
            |memo: Memo| memo.id == it.container.id && memo.linked_boot == Some(connection.boot);
        if it.kind == Kind::Ephemeral || directory.memo().is_some_and(is_known) {
            return Ok(connection);
        }
    }
    bridge::connect(&*context.engine, it, Role::Observer).await
}

/// What keeps a running sandbox awake, and how its guest was reached.
pub(super) async fn activity(context: &Context, it: &Instance) -> Result<(Transport, Activity)> {
    let connection = observe(context, it).await?;
    let mut call = Call::start(&connection, &Request::Status, None)?;
    match call.reply().await? {
        Reply::Status(activity) => Ok((connection.transport, activity)),
        _ => Err(call.unexpected()),
    }
}

/// Whether it is worth preparing to stop it. Only [`ask_to_stop`] can be sure.
pub(super) async fn seems_unused(context: &Context, it: &Instance) -> bool {
    let is_used = |(_, activity): (_, Activity)| activity.clients > 0 || activity.processes > 0;
    match (it.container.phase, it.kind) {
        (Phase::Running | Phase::Paused, Kind::Foreign) => false,
        (Phase::Running, _) => !activity(context, it).await.is_ok_and(is_used),
        _ => true,
    }
}

/// Has the guest stop, if it agrees. It decides, because only it can do so without a gap in
/// which a command might start.
pub(crate) async fn ask_to_stop(context: &Context, it: &Instance, when: StopWhen) -> Result<()> {
    let engine = &*context.engine;
    if !it.is_live() {
        return Ok(());
    }
    if it.container.phase == Phase::Paused {
        context.unpause(&it.container).await?;
    }
    if it.kind == Kind::Foreign {
        // There is no guest to ask, so nothing can show that it is unused.
        return match when {
            StopWhen::Unused => {
                Err(Error::new(ErrorKind::Busy, format!("{} may be using it", foreign::TOOL)))
            }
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
        Err(_) if was_on_its_way_out(engine, &it.container).await => Ok(()),
        Err(error) => Err(error),
    }
}

/// Whether a guest that could not be asked was only stopping.
pub(crate) async fn was_on_its_way_out(engine: &dyn Engine, container: &Container) -> bool {
    wait_until_stopped(engine, container, WAY_OUT).await.is_ok()
}

async fn wait_until_stopped(engine: &dyn Engine, was: &Container, limit: Duration) -> Result<()> {
    wait_for(engine, was, limit, "stop", |now| now.is_none_or(|it| it.has_stopped_since(was))).await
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
    let backoff = Backoff::new(limit);
    while !is_done(engine.refresh(container).await?) {
        if !backoff.pause().await {
            let message = format!("{} did not {verb} on {}", container.name, engine.address());
            let hint = "try again with --force, or see the engine's log";
            return Err(Error::new(ErrorKind::TimedOut, message).with_hint(hint));
        }
    }
    Ok(())
}
