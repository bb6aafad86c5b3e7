//! Feeds a gateway with the lookups and connections that arrive at a sandbox's sockets.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use rustix::net::sockopt::ip_original_dst;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, UdpSocket};
use tokio::runtime::{self, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

use crate::capture::{Capture, MADE_UP_RANGE};
use crate::carry;
use crate::dns::MAX_QUERY;
use crate::error::Error;
use crate::gateway::Gateway;
use crate::host::HostName;
use crate::policy::Policy;
use crate::socket::{Client, Socket};

const MAX_CONNECTIONS: u64 = 2048;
pub const MAX_QUERIES: usize = 256;
/// Left for the rest of the process, for lookups, and for turning a connection away.
const SPARE_DESCRIPTORS: u64 = 128;
/// The pause when the kernel is out of descriptors or memory.
const RETRY: Duration = Duration::from_millis(50);

/// Serves the capture for as long as the process lives, on a thread that never wakes while idle.
///
/// Call it in the host's network namespace. It raises the process's limit on open files.
pub fn spawn(capture: Capture, policy: Policy) -> io::Result<()> {
    let Capture { connections, queries, netfilter } = capture;
    let runtime = runtime()?;
    let (connections, queries) = {
        let _context = runtime.enter();
        (TcpListener::from_std(connections)?, UdpSocket::from_std(queries)?)
    };
    let places = places();
    thread::Builder::new().name("gateway".into()).spawn(move || {
        let _held = netfilter;
        let gateway = Gateway::new(policy, MADE_UP_RANGE);
        let tasks = LocalSet::new();
        tasks.spawn_local(answer_queries(gateway.clone(), queries, async |_: &_, _| {}));
        tasks.block_on(&runtime, async {
            loop {
                let (destination, client) = accept(&connections, &places).await;
                let gateway = gateway.clone();
                spawn_local(async move { connect(&gateway, destination, client).await });
            }
        });
    })?;
    Ok(())
}

pub fn runtime() -> io::Result<Runtime> {
    runtime::Builder::new_current_thread().enable_io().enable_time().build()
}

/// One for each connection that a sandbox may have.
pub fn places() -> Arc<Semaphore> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let limit = MAX_CONNECTIONS.min(descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2);
    Arc::new(Semaphore::new(limit as usize))
}

/// The next connection for which there is a place, and where it was meant to go. Cancel safe.
pub async fn accept(listener: &TcpListener, places: &Arc<Semaphore>) -> (SocketAddrV4, Client) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(RETRY).await;
            continue;
        };
        let destination = ip_original_dst(&stream).map(SocketAddr::V4).or(stream.local_addr());
        let place: Option<OwnedSemaphorePermit> = places.clone().try_acquire_owned().ok();
        let has_place = place.is_some();
        let client = Socket::new(stream, place);
        if let (Ok(SocketAddr::V4(destination)), true) = (destination, has_place) {
            return (destination, Box::new(client));
        }
    }
}

/// Carries a connection, if the policy allows it.
pub async fn connect(
    gateway: &Rc<Gateway>,
    destination: SocketAddrV4,
    client: Client,
) -> Result<(), Error> {
    let route = gateway.route(gateway.target(destination).ok_or(Error::NoSuchHost)?).await?;
    let server = gateway.open(&route).await?;
    carry::carry(gateway, &route, server, client).await
}

/// `expect` is as for [`Gateway::answer`].
pub async fn answer_queries(
    gateway: Rc<Gateway>,
    socket: UdpSocket,
    expect: impl AsyncFnOnce(&HostName, Ipv4Addr) + Clone + 'static,
) {
    let (socket, places) = (Rc::new(socket), Arc::new(Semaphore::new(MAX_QUERIES)));
    while let Ok(place) = places.clone().acquire_owned().await {
        let mut message = [0; MAX_QUERY];
        let Ok((length, client)) = socket.recv_from(&mut message).await else {
            sleep(RETRY).await;
            continue;
        };
        let (gateway, socket, expect) = (gateway.clone(), socket.clone(), expect.clone());
        spawn_local(async move {
            if let Some(reply) = gateway.answer(&message[..length], expect).await {
                let _ = socket.send_to(&reply, client).await;
            }
            drop(place);
        });
    }
}
