//! Reaches the guest of a running container, by the best transport that can be had.

use std::time::Duration;

use staybox_protocol::layout::{Mode, ServeArgs};
use staybox_protocol::{Reply, Request};
use tokio::time::timeout;

use super::target::{LOOK_AGAIN, Progress, Target};
use crate::base::error::{ErrorKind, Result};
use crate::engine::Description;
use crate::model::instance::{Instance, Kind};
use crate::transport::bridge;
use crate::transport::call::Call;
use crate::transport::connection::Connection;
use crate::transport::link::{self, Offer};

/// The engine has just said that the container runs, so its guest is only busy.
const LINK_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn attach(target: &Target<'_>, it: &Instance) -> Result<Progress> {
    if !target.context.settings.bridge_only
        && let Some((connection, memo)) =
            link::connect_known(&target.directory, target.role, LINK_TIMEOUT).await
        && memo.id == it.container.id
    {
        return Ok(Progress::greeted(it, connection));
    }
    by_bridge(target, it).await
}

/// Connects over the bridge, and sets the link up through it where that can be done.
pub(super) async fn by_bridge(target: &Target<'_>, it: &Instance) -> Result<Progress> {
    let engine = &*target.context.engine;
    let description = engine.describe().await?;
    // An owner cannot change connections: the end of its first one is its sandbox's end.
    let offer = offer_link(target, it, &description).filter(|_| it.kind != Kind::Ephemeral);
    if offer.is_none() && it.record.is_some() {
        // Nothing is left to do that others should queue for.
        target.hold(None);
    }
    let bridged = match it.kind {
        Kind::Foreign | Kind::Adopted => adopt(target, it, &description).await,
        _ => bridge::connect(engine, it, target.role).await,
    };
    let bridged = match bridged {
        Err(error) if error.kind() == ErrorKind::Lost => {
            return Ok(Progress::LookAgain(Some(error)));
        }
        bridged => bridged?,
    };
    if let Some(offer) = offer
        && hand_over(&bridged, offer).await
        && let Some(linked) = by_link(target).await
    {
        return Ok(Progress::greeted(it, linked));
    }
    // Waiting for the handoff gave the guest time to go.
    match timeout(Duration::ZERO, bridged.opener.ended()).await {
        Ok(_) => LOOK_AGAIN,
        Err(_) => Ok(Progress::greeted(it, bridged)),
    }
}

pub(super) async fn by_link(target: &Target<'_>) -> Option<Connection> {
    link::connect(&target.directory, target.role, LINK_TIMEOUT).await
}

/// Reaches the guest in a foreign container, putting one in if need be.
async fn adopt(
    target: &Target<'_>,
    it: &Instance,
    description: &Description,
) -> Result<Connection> {
    let (context, engine) = (target.context, &*target.context.engine);
    let serve = ServeArgs {
        mode: Mode::Adopted,
        // The other tool's commands ran as the container's own user.
        user: it.container.details.as_ref().and_then(|details| details.user.clone()),
        ..context.serve_args(&context.settings.spec, description)
    };
    let connect = || bridge::connect_adopted(engine, &it.container, &serve, target.role);
    if it.kind == Kind::Adopted
        && let Ok(connection) = connect().await
    {
        return Ok(connection);
    }
    if let Some(sleeping) = engine.sleeping() {
        sleeping.upload_guest(&it.container).await?;
    }
    connect().await
}

/// A link for the guest to fetch, if the container mounts this very state directory.
pub(super) fn offer_link(
    target: &Target<'_>,
    it: &Instance,
    engine: &Description,
) -> Option<Offer> {
    let possible = engine.local
        && !target.context.settings.bridge_only
        && it.container.details.as_ref().is_none_or(|details| details.link_obstacle.is_none())
        && it.host_mount() == Some(&target.directory.shared());
    let offer = possible.then(|| Offer::new(&target.directory, engine.rootless))?;
    offer.inspect_err(|error| tracing::debug!("cannot offer the link: {error}")).ok()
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
