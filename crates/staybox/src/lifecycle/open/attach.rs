//! Reaches the guest of a running container, by the best transport that can be had.

use std::time::Duration;

use staybox_protocol::layout::{Mode, ServeArgs};
use staybox_protocol::{Reply, Request};
use tokio::time::timeout;

use super::{LOOK_AGAIN, Opened, Opening, Progress};
use crate::base::error::{ErrorKind, Result};
use crate::engine::Description;
use crate::lifecycle::context::host_user;
use crate::model::instance::{Instance, Kind};
use crate::transport::bridge;
use crate::transport::call::Call;
use crate::transport::connection::{Connection, Transport};
use crate::transport::link::{self, Offer};

/// The engine has just said that the container runs, so its guest is only busy.
const LINK_TIMEOUT: Duration = Duration::from_secs(3);

impl Opening<'_> {
    pub(super) async fn attach(&mut self, it: &Instance) -> Result<Progress> {
        if !self.context.settings.bridge_only
            && let Some((connection, memo)) =
                link::connect_known(&self.directory, self.role, LINK_TIMEOUT).await
            && memo.id == it.container.id
        {
            return self.opened(it, connection).await;
        }
        self.attach_by_bridge(it).await
    }

    /// Connects over the bridge, and sets the link up through it where that can be done.
    pub(super) async fn attach_by_bridge(&mut self, it: &Instance) -> Result<Progress> {
        let engine = &*self.context.engine;
        let description = engine.describe().await?;
        // An owner cannot change connections: the end of its first one is its sandbox's end.
        let offer = self.offer_link(it, &description).filter(|_| it.kind != Kind::Ephemeral);
        if offer.is_none() && it.record.is_some() {
            // Nothing is left to do that others should queue for.
            self.lock = None;
        }
        let bridged = match it.kind {
            Kind::Foreign | Kind::Adopted => self.adopt(it, &description).await,
            _ => bridge::connect(engine, it, self.role).await,
        };
        let bridged = match bridged {
            Err(error) if error.kind() == ErrorKind::Lost => {
                return Ok(Progress::LookAgain(Some(error)));
            }
            bridged => bridged?,
        };
        if let Some(offer) = offer
            && hand_over(&bridged, offer).await
            && let Some(linked) = self.connect_link().await
        {
            return self.opened(it, linked).await;
        }
        // Waiting for the handoff gave the guest time to go.
        match timeout(Duration::ZERO, bridged.opener.ended()).await {
            Ok(_) => LOOK_AGAIN,
            Err(_) => self.opened(it, bridged).await,
        }
    }

    /// Reaches the guest in a foreign container, putting one in if need be.
    async fn adopt(&self, it: &Instance, description: &Description) -> Result<Connection> {
        let engine = &*self.context.engine;
        let spec = &self.context.settings.spec;
        let mut serve = ServeArgs { mode: Mode::Adopted, ..self.serve_args(spec, description) };
        // The other tool's commands ran as the container's own user.
        serve.user = it.container.details.as_ref().and_then(|details| details.user.clone());
        if it.kind == Kind::Adopted
            && let Ok(connection) =
                bridge::connect_adopted(engine, &it.container, &serve, self.role).await
        {
            return Ok(connection);
        }
        if let Some(sleeping) = engine.sleeping() {
            sleeping.upload_guest(&it.container).await?;
        }
        bridge::connect_adopted(engine, &it.container, &serve, self.role).await
    }

    /// A link for the guest to fetch, if the container mounts this very state directory.
    pub(super) fn offer_link(&self, it: &Instance, engine: &Description) -> Option<Offer> {
        let possible = engine.local
            && !self.context.settings.bridge_only
            && it.host_mount() == Some(&self.directory.shared());
        let offer = possible.then(|| Offer::new(&self.directory, engine.rootless))?;
        offer.inspect_err(|error| tracing::debug!("cannot offer the link: {error}")).ok()
    }

    pub(super) async fn connect_link(&self) -> Option<Connection> {
        link::connect(&self.directory, self.role, LINK_TIMEOUT).await
    }

    pub(super) async fn opened(&self, it: &Instance, connection: Connection) -> Result<Progress> {
        let host_user = host_user(&self.context.engine.describe().await?);
        let linked_boot = (connection.transport == Transport::Link).then_some(connection.boot);
        self.remember(&it.container.id, &host_user, linked_boot);
        let container = it.container.clone();
        let opened = Opened { container, connection, host_user, started: self.started };
        Ok(Progress::Opened(Box::new(opened)))
    }
}

/// Has the guest fetch the link, and returns whether it did.
async fn hand_over(bridged: &Connection, offer: Offer) -> bool {
    let fetched = async {
        match Call::start(bridged, &Request::Link, None).map_err(drop)?.reply().await {
            Ok(Reply::Done) => Ok(()),
            _ => Err(()),
        }
    };
    let handed = async { offer.hand_over().await.map_err(drop) };
    matches!(timeout(LINK_TIMEOUT, async { tokio::try_join!(fetched, handed) }).await, Ok(Ok(_)))
}
