//! Starts a container.

use std::path::Path;
use std::time::Duration;

use staybox_protocol::layout::MOUNTED_GUEST_NAME;
use tokio::time::timeout;

use super::attach;
use super::fill;
use super::mounts::check_mounts;
use super::target::{Progress, Target};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::{Engine, Start};
use crate::model::container::{ENGINE_WENT_DOWN, KILLED, Phase};
use crate::model::instance::{Instance, Kind};
use crate::store::state_directory;

/// How long a started guest gets to fetch the link. If someone else started it, it never comes.
const HANDOFF_TIMEOUT: Duration = Duration::from_millis(500);
/// How long an engine that has timed out gets to show that it still answers.
const SIGN_OF_LIFE: Duration = Duration::from_secs(2);

pub(super) enum Boot {
    Done(Progress),
    /// It definitely does not start.
    Broken(Error),
}

const LOOK_AGAIN: Result<Boot> = Ok(Boot::Done(Progress::LookAgain(None)));

/// Starts a container that an earlier open made.
pub(super) async fn wake(target: &Target<'_>, it: &Instance) -> Result<Boot> {
    let engine = &target.context.engine;
    if let Some(record) = &it.record {
        check_mounts(target.context, &record.recipe.spec).await?;
    }
    let mut mount_is_lost = false;
    if let Some(shared) = it.host_mount()
        && let description = engine.describe().await?
        && description.local
    {
        // The directory may have been deleted, and the guest in it may be an older one.
        let shared_anew = state_directory::share(shared, description.brings_guest).is_ok();
        mount_is_lost = !shared_anew && !shared.join(MOUNTED_GUEST_NAME).exists();
    }
    let booted = match boot(target, it).await {
        Err(error) if mount_is_lost && is_definite(&error) => Boot::Broken(error),
        booted => booted?,
    };
    // It is started by its id, and may have been set aside since the look.
    if matches!(booted, Boot::Done(Progress::Greeted(..)))
        && engine.renaming().is_some()
        && engine.refresh(&it.container).await?.is_none_or(|now| now.name != it.container.name)
    {
        return LOOK_AGAIN;
    }
    Ok(booted)
}

/// Puts the guest in unless it is mounted, starts the container, and waits for the hello.
pub(super) async fn boot(target: &Target<'_>, it: &Instance) -> Result<Boot> {
    let engine = &target.context.engine;
    let description = engine.describe().await?;
    if !fill::before_start(target, it).await? {
        return LOOK_AGAIN;
    }
    if it.host_mount().is_none()
        && let Some(sleeping) = engine.sleeping()
        && !sleeping.upload_guest(&it.container).await?
    {
        return LOOK_AGAIN;
    }
    let offer = attach::offer_link(target, it, &description);
    match engine.start(&it.container, &target.context.notifier).await {
        Ok(Start::Started) => {}
        Ok(Start::LookAgain) => return LOOK_AGAIN,
        Ok(Start::Broken(error)) => return Ok(Boot::Broken(error)),
        // Unlike a user's mount, this one is not part of a fresh container's needs.
        Err(error) if is_about_host_mount(it, &error) => return Ok(Boot::Broken(error)),
        Err(error) => return Err(error),
    }
    if let Some(offer) = offer
        && let Ok(Ok(())) = timeout(HANDOFF_TIMEOUT, offer.hand_over()).await
        && let Some(connection) = attach::by_link(target).await
    {
        return Ok(Boot::Done(Progress::greeted(it, connection)));
    }
    let progress = attach::by_bridge(target, it).await?;
    if matches!(progress, Progress::LookAgain(_))
        && let Some(error) = failed_start(&**engine, it).await?
    {
        return Ok(Boot::Broken(error));
    }
    Ok(Boot::Done(progress))
}

/// Removes a container that never ran, so that failures do not pile up. Returns `error`.
pub(super) async fn clear_away(target: &Target<'_>, failed: &Instance, error: Error) -> Error {
    let engine = &target.context.engine;
    let look = engine.refresh(&failed.container);
    let now = match error.kind() {
        // A stuck engine would only keep the caller waiting again; the sweep will see to it.
        ErrorKind::EngineUnreachable => return error,
        ErrorKind::TimedOut => timeout(SIGN_OF_LIFE, look).await.unwrap_or(Ok(None)),
        _ => look.await,
    };
    let remove = async {
        match now? {
            Some(_) if fill::pending(failed).is_some() => {
                fill::remove_unstarted(target, failed).await.map(drop)
            }
            // Someone else may have started it, and used it.
            Some(now) if !now.was_stopped() => engine.remove(&now, false).await.map(drop),
            _ => Ok(()),
        }
    };
    error.after_cleanup(remove.await)
}

/// Whether the engine said no, rather than nothing.
pub(super) fn is_definite(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::EngineUnreachable)
}

fn is_about_host_mount(it: &Instance, error: &Error) -> bool {
    let is_named = |shared: &Path| format!("{error:#}").contains(&*shared.to_string_lossy());
    is_definite(error) && it.host_mount().is_some_and(is_named)
}

/// The error for a container that was started, if it has ended by its own fault.
async fn failed_start(engine: &dyn Engine, it: &Instance) -> Result<Option<Error>> {
    let ending = match engine.refresh(&it.container).await?.map(|now| now.phase) {
        Some(Phase::Exited(Some(code))) if ![0, KILLED, ENGINE_WENT_DOWN].contains(&code) => {
            "failed"
        }
        // Its engine removes it as it exits, and nobody else knows its name.
        None | Some(Phase::Removing) if it.kind == Kind::Ephemeral => "ended",
        _ => return Ok(None),
    };
    let error =
        Error::new(ErrorKind::Engine, format!("{} {ending} as it started", it.container.name))
            .with_hint("the engine's log of the container may say why");
    Ok(Some(match engine.diagnosing() {
        Some(diagnosing) => diagnosing.explain_failed_start(&it.container, error).await,
        None => error,
    }))
}
