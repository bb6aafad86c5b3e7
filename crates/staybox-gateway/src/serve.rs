//! Feeds a gateway with what a capture catches.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use rustix::net::sockopt::ip_original_dst;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime;
use tokio::sync::Semaphore;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

use crate::capture::{Capture, MADE_UP_RANGE};
use crate::dns::MAX_QUERY;
use crate::error::Error;
use crate::gateway::Gateway;
use crate::policy::Policy;

const MAX_CONNECTIONS: u64 = 2048;
const MAX_QUERIES: usize = 256;
/// Left for the rest of the process, for lookups, and for turning a connection away.
const SPARE_DESCRIPTORS: u64 = 128;
/// The pause when the kernel is out of descriptors or memory.
const RETRY: Duration = Duration::from_millis(50);

/// Serves the capture for as long as the process lives, on a thread that never wakes while idle.
///
/// Call it in the host's network namespace. It raises the process's limit on open files.
pub fn spawn(capture: Capture, policy: Policy) -> io::Result<()> {
    let Capture { connections, queries, netfilter } = capture;
    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let (connections, queries) = {
        let _context = runtime.enter();
        (TcpListener::from_std(connections)?, UdpSocket::from_std(queries)?)
    };
    let limit = connection_limit();
    thread::Builder::new().name("gateway".into()).spawn(move || {
        let _held = netfilter;
        let gateway = Rc::new(Gateway::new(policy, MADE_UP_RANGE));
        let tasks = LocalSet::new();
        tasks.spawn_local(answer_queries(gateway.clone(), queries));
        tasks.block_on(&runtime, accept_connections(gateway, connections, limit));
    })?;
    Ok(())
}

fn connection_limit() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    MAX_CONNECTIONS.min(descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2) as usize
}

async fn accept_connections(gateway: Rc<Gateway>, listener: TcpListener, limit: usize) {
    let places = Arc::new(Semaphore::new(limit));
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            sleep(RETRY).await;
            continue;
        };
        let Ok(place) = places.clone().try_acquire_owned() else {
            reset(client);
            continue;
        };
        let gateway = gateway.clone();
        spawn_local(async move {
            if carry(&gateway, &mut client).await.is_err() {
                reset(client);
            }
            drop(place);
        });
    }
}

async fn carry(gateway: &Gateway, client: &mut TcpStream) -> Result<(), Error> {
    let destination = ip_original_dst(&*client).map_err(io::Error::from)?;
    gateway.carry(destination, client).await
}

fn reset(client: TcpStream) {
    let _ = client.set_zero_linger();
}

async fn answer_queries(gateway: Rc<Gateway>, socket: UdpSocket) {
    let (socket, places) = (Rc::new(socket), Arc::new(Semaphore::new(MAX_QUERIES)));
    while let Ok(place) = places.clone().acquire_owned().await {
        let mut message = [0; MAX_QUERY];
        let Ok((length, client)) = socket.recv_from(&mut message).await else {
            sleep(RETRY).await;
            continue;
        };
        let (gateway, socket) = (gateway.clone(), socket.clone());
        spawn_local(async move {
            if let Some(reply) = gateway.answer(&message[..length]).await {
                let _ = socket.send_to(&reply, client).await;
            }
            drop(place);
        });
    }
}
