//! Carries one connection that the policy allows: as it is, or with a look at the names in it.

use std::io;
use std::rc::Rc;

use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;

use crate::error::Error;
use crate::gateway::{Gateway, Route, Server};
use crate::host::Host;
use crate::http::Session;
use crate::opening::{self, Opening};
use crate::socket::{Client, Socket, rewind};

/// Returns when both directions have ended.
pub async fn carry(
    gateway: &Rc<Gateway>,
    route: &Route,
    server: Server,
    client: Client,
) -> Result<(), Error> {
    let work = async {
        // Boxed, so that plain connections don't pay for the state of the others.
        match server {
            Server::Requests => {
                Box::pin(Session::to(gateway, route, None, false).serve(client)).await
            }
            Server::Socket(server) if gateway.checks_names(route) => {
                Box::pin(inspect(gateway, route, client, server)).await
            }
            Server::Socket(server) => tokio::select! {
                biased;
                () = gateway.needs_checking(route) => Err(Error::Refused),
                joined = gateway.relay.join(client, server) => Ok(joined?),
            },
        }
    };
    gateway.while_allowed(route, work).await
}

/// Serves a client that takes us for a proxy.
pub async fn proxy(gateway: &Rc<Gateway>, client: Client) -> Result<(), Error> {
    let session = Session::as_proxy(gateway);
    session.serve(client).await?;
    let Some((route, server, client)) = session.tunnel.into_inner() else { return Ok(()) };
    let client = TokioIo::new(client.await.map_err(io::Error::other)?);
    carry(gateway, &route, server, Box::new(client)).await
}

async fn inspect(
    gateway: &Rc<Gateway>,
    route: &Route,
    mut client: Client,
    mut server: Socket,
) -> Result<(), Error> {
    let target = &route.target;
    let (opening, read) = opening::read(&mut client, &mut server).await?;
    let has_secret = gateway.policy().secrets_for(target).next().is_some();
    match opening {
        Opening::Unreadable => Err(gateway.refuse(target, "its first message cannot be read")),
        Opening::Tls(Some(name)) if Host::parse(&name).as_ref() != Some(&target.host) => {
            Err(gateway.refuse(target, format_args!("its TLS hello names {name}")))
        }
        Opening::Tls(_) if has_secret => {
            let accepted = gateway.tls()?.accept(&target.host, rewind(read, client)).await;
            let client = accepted.map_err(|cause| gateway.fail(target, cause))?;
            Session::to(gateway, route, Some(server), true).serve(client).await
        }
        Opening::Http => {
            Session::to(gateway, route, Some(server), false).serve(rewind(read, client)).await
        }
        Opening::Tls(_) | Opening::Other => {
            server.write_all(&read).await?;
            drop(read);
            Ok(gateway.relay.join(client, server).await?)
        }
    }
}
