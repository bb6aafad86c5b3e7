//! Starts a container, and sets aside one that will not start.

use std::time::Duration;

use staybox_protocol::layout::MOUNTED_GUEST_NAME;

use super::{LOOK_AGAIN, Opened, Opening, Progress, check_mounts};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::{Renaming, Start};
use crate::model::container::{Container, ENGINE_WENT_DOWN, Phase};
use crate::model::instance::{Instance, aside_name};
use crate::store::state_directory;

/// How long a started guest gets to fetch the link. If someone else started it, it never comes.
const HANDOFF_TIMEOUT: Duration = Duration::from_millis(500);
/// One failure may be a race with another opener's upload, so it takes two.
const FAILURES_BEFORE_SETTING_ASIDE: u32 = 2;
const KILLED: i32 = 137;

pub(super) enum Boot {
    Done(Progress),
    /// It definitely does not start.
    Broken(Error),
}

/// A container that has made way for a fresh one, which has yet to prove better.
pub(super) struct SetAside {
    container: Container,
    name: String,
    why: Error,
}

impl Opening<'_> {
    /// Starts a container that an earlier open made.
    pub(super) async fn wake(&mut self, it: &Instance) -> Result<Progress> {
        let never_ran = it.container.phase == Phase::Created && it.record.is_some();
        let booted = async {
            if let Some(record) = &it.record {
                check_mounts(self.context, &record.recipe.spec).await?;
            }
            self.boot(it, false).await
        };
        let error = match booted.await {
            Ok(Boot::Done(progress)) => return Ok(progress),
            Ok(Boot::Broken(error)) => error,
            Err(error) if never_ran => return Err(self.clear_away(it, error).await),
            Err(error) => return Err(error),
        };
        let (id, failures) = &mut self.start_failures;
        *failures = if *id == it.container.id { *failures + 1 } else { 1 };
        id.clone_from(&it.container.id);
        if *failures < FAILURES_BEFORE_SETTING_ASIDE {
            return Ok(Progress::LookAgain(Some(error)));
        }
        match self.context.engine.renaming().filter(|_| !never_ran) {
            Some(renaming) => self.replace_broken(renaming, it, error).await,
            None => self.make_way(it).await.and(LOOK_AGAIN),
        }
    }

    /// Puts the guest in, starts the container, and waits for the hello.
    pub(super) async fn boot(&mut self, it: &Instance, just_created: bool) -> Result<Boot> {
        let engine = &self.context.engine;
        let description = engine.describe().await?;
        let look_again = Ok(Boot::Done(Progress::LookAgain(None)));
        let mut mount_is_lost = false;
        match it.host_mount() {
            Some(_) if just_created => {}
            // The directory may have been deleted, and the guest in it may be an older one.
            Some(shared) if description.local => {
                let shared_anew = state_directory::share_guest(shared).is_ok();
                mount_is_lost = !shared_anew && !shared.join(MOUNTED_GUEST_NAME).exists();
            }
            Some(_) => {}
            None => {
                if let Some(sleeping) = engine.sleeping()
                    && !sleeping.upload_guest(&it.container).await?
                {
                    return look_again;
                }
            }
        }

        let offer = self.offer_link(it, &description);
        let started = match engine.start(&it.container, &self.context.notifier).await {
            // Unlike a user's mount, this one is not part of a fresh container's needs.
            Err(error) if is_about_host_mount(it, &error, mount_is_lost) => Start::Broken(error),
            started => started?,
        };
        match started {
            Start::Started if self.started => {}
            // A pod's start may take minutes. Only once: a guest that keeps exiting is no progress.
            Start::Started => {
                self.started = true;
                self.backoff.renew();
            }
            Start::LookAgain => return look_again,
            Start::Broken(error) => return Ok(Boot::Broken(error)),
        }
        if let Some(offer) = offer
            && let Ok(Ok(())) = tokio::time::timeout(HANDOFF_TIMEOUT, offer.hand_over()).await
            && let Some(connection) = self.connect_link().await
        {
            return Ok(Boot::Done(self.opened(it, connection).await?));
        }
        let progress = self.attach_by_bridge(it).await?;
        if matches!(progress, Progress::LookAgain(_))
            && let Some(now) = engine.refresh(&it.container).await?
            && let Phase::Exited(Some(code)) = now.phase
            && ![0, KILLED, ENGINE_WENT_DOWN].contains(&code)
        {
            let message = format!("{} exited with status {code} as it started", now.name);
            let hint = "the engine's log of the container may say why";
            return Ok(Boot::Broken(Error::new(ErrorKind::Engine, message).with_hint(hint)));
        }
        Ok(Boot::Done(progress))
    }

    /// Frees the name without deleting anything.
    async fn replace_broken(
        &mut self,
        renaming: &dyn Renaming,
        old: &Instance,
        why: Error,
    ) -> Result<Progress> {
        let (context, container) = (self.context, &old.container);
        let mut parked_as = container.name.clone();
        if old.record.is_some() {
            parked_as = aside_name(&self.name, context.engine.now().await?);
            if !renaming.rename(container, &parked_as).await? {
                return Ok(Progress::LookAgain(Some(why)));
            }
            // A running container can be renamed too, and someone may just have started this one.
            let now = context.engine.refresh(container).await?;
            if now.is_some_and(|now| matches!(now.phase, Phase::Running | Phase::Paused)) {
                return renaming.rename(container, &self.name).await.and(LOOK_AGAIN);
            }
        }
        self.succeed(old);
        self.set_aside = Some(SetAside { container: container.clone(), name: parked_as, why });
        self.create().await
    }

    /// Reports a container that was set aside, or puts it back if the open failed all the same.
    pub(super) async fn settle_set_aside(&mut self, opened: Result<Opened>) -> Result<Opened> {
        let Some(SetAside { container, name, why }) = self.set_aside.take() else { return opened };
        let Some(renaming) = self.context.engine.renaming() else { return opened };
        match opened {
            Ok(opened) => {
                let cause = std::error::Error::source(&why).unwrap_or(&why);
                self.context.notifier.warn(format!(
                    "the container would not start ({cause}); it is kept as {name} until it is swept"
                ));
                Ok(opened)
            }
            Err(error) if name == container.name => Err(error),
            Err(error) => Err(match renaming.rename(&container, &self.name).await {
                Ok(_) => error,
                Err(cleanup) => error.and_cleanup_failed(&cleanup),
            }),
        }
    }
}

fn is_about_host_mount(it: &Instance, error: &Error, mount_is_lost: bool) -> bool {
    let is_definite = !matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::EngineUnreachable);
    let names =
        |shared: &std::path::Path| format!("{error:#}").contains(&*shared.to_string_lossy());
    is_definite && (mount_is_lost || it.host_mount().is_some_and(names))
}
