//! Makes sure of the guest before a call, and opens the sandbox again if it has gone.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use super::{Sandbox, release, take_charge};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::rare::rarely;
use crate::base::wait::DEADLINE;
use crate::lifecycle::open::{self, Intent, Previous};
use crate::model::container::Phase;
use crate::transport::call;
use crate::transport::connection::{Connection, Lease, PROMPT};

/// A hello this recent is as good as the answer to a ping.
const JUST_GREETED: Duration = Duration::from_millis(5);

impl Sandbox {
    pub(super) async fn live_connection(&self) -> Result<(Arc<Connection>, Lease)> {
        // A sandbox can go again right after it was opened, but not for ever.
        for _ in 0..4 {
            let connection = self.0.connection()?;
            let lease = connection.lease();
            if self.answers(&connection).await? {
                return Ok((connection, lease));
            }
            rarely(|| self.heal(&connection)).await?;
        }
        Err(Error::new(ErrorKind::Lost, "the sandbox stops each time that it is opened")
            .with_hint("`staybox status` says how it last ended"))
    }

    /// Whether the guest is there. A request that is sent into a dying connection can be neither
    /// trusted nor repeated, so this is asked first.
    async fn answers(&self, connection: &Connection) -> Result<bool> {
        if connection.greeted.elapsed() < JUST_GREETED && connection.opener.streams().1 == 0 {
            return Ok(true);
        }
        let mut pong = std::pin::pin!(connection.opener.ping());
        if let Ok(answer) = timeout(PROMPT, &mut pong).await {
            return Ok(answer.is_ok());
        }
        let (context, container) = (&self.0.context, self.held().container.clone());
        let ask_the_engine = async {
            loop {
                match context.engine.refresh(&container).await?.map(|now| now.phase) {
                    Some(Phase::Paused) => context.unpause(&container).await?,
                    Some(Phase::Running | Phase::Unsettled) => {}
                    _ => return Ok(false),
                }
                tokio::time::sleep(PROMPT * 4).await;
            }
        };
        let answer = async {
            tokio::select! {
                answer = pong => Ok(answer.is_ok()),
                gone = Box::pin(ask_the_engine) => gone,
            }
        };
        timeout(DEADLINE, answer).await.unwrap_or_else(|_| {
            // The next call starts afresh, in case only this connection is at fault. But the end
            // of an owner's connection would be the end of its sandbox.
            if self.is_persistent() {
                connection.opener.end(staybox_protocol::WireError::Silent);
            }
            Err(call::silent())
        })
    }

    pub(super) async fn heal(&self, lost: &Arc<Connection>) -> Result<()> {
        let queued = Instant::now();
        let mut turn = self.0.turn.lock().await;
        if !Arc::ptr_eq(lost, &self.0.connection()?) {
            return Ok(());
        }
        // Those who queued share one attempt, or the last would wait out every deadline in turn.
        if let Some((_, error)) = turn.failed_heal.as_ref().filter(|(at, _)| *at > queued) {
            return Err(error.clone());
        }
        lost.close().await;
        let (context, old) = (&self.0.context, self.held().container.clone());
        release(&old);
        let previous = Previous { id: old.id, seen: self.held().opened };
        let opened = open::open(context, Intent::Reconnect(previous))
            .await
            .inspect_err(|error| turn.failed_heal = Some((Instant::now(), error.clone())))?;
        take_charge(context, &opened);
        let mut held = self.held();
        held.kept = (held.keepers > 0).then(|| opened.connection.lease());
        (held.container, held.host_user) = (opened.container, opened.host_user);
        (held.spec, held.provisions) = (opened.spec.into(), opened.provisions.into());
        (held.connection, held.opened) = (Some(opened.connection.hand_over()), Timestamp::now());
        Ok(())
    }
}
