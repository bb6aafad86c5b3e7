//! The two sockets that clients come in by: the bridge's and the link's.

use std::cell::Cell;
use std::io;
use std::os::unix::net;
use std::path::Path;
use std::time::Duration;

use rustix::fs::Mode;
use rustix::process::{getuid, umask};
use staybox_protocol::layout::{BRIDGE_SOCKET, HANDOFF_NAME, HOST_MOUNT};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use crate::serve::Guest;
use crate::{connection, descriptors};

const HANDOFF_DEADLINE: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// Where bridges reach the guest. In an adopted container it may have to run as a plain user.
pub fn socket_path() -> &'static str {
    if getuid().is_root() { BRIDGE_SOCKET } else { "/dev/shm/staybox.sock" }
}

/// Binds the bridge's socket, for the guest's own user alone.
pub fn bind() -> io::Result<net::UnixListener> {
    let path = socket_path();
    let _ = std::fs::remove_file(path);
    let mask = umask(Mode::from_raw_mode(0o177));
    let listener = net::UnixListener::bind(path);
    umask(mask);
    listener.map_err(|error| io::Error::other(format!("cannot listen on {path}: {error}")))
}

pub fn register(listener: net::UnixListener) -> io::Result<UnixListener> {
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// Accepts clients until the guest decides to exit.
pub async fn accept(guest: &'static Guest, listener: UnixListener) {
    loop {
        tokio::select! {
            biased;
            () = guest.activity.stopping() => return,
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) => drop(spawn_local(connection::serve(guest, socket))),
                // Out of descriptors or memory. The client waits in the backlog.
                Err(_) => sleep(ACCEPT_RETRY).await,
            },
        }
    }
}

/// The task that accepts on the link, if there is one.
#[derive(Default)]
pub struct Link(Cell<Option<JoinHandle<()>>>);

impl Link {
    /// Fetches a listening socket from the host, and accepts on it in place of any earlier one.
    pub async fn fetch(&self, guest: &'static Guest) -> io::Result<()> {
        let handoff = async {
            let mut host = UnixStream::connect(Path::new(HOST_MOUNT).join(HANDOFF_NAME)).await?;
            let receive = || descriptors::receive(&host, &mut [0]);
            let (_, mut received) = host.async_io(Interest::READABLE, receive).await?;
            let listener = received.pop().ok_or_else(|| io::Error::other("no socket came"))?;
            let task = spawn_local(accept(guest, register(listener.into())?));
            if let Some(earlier) = self.0.replace(Some(task)) {
                earlier.abort();
            }
            host.write_all(&[1]).await
        };
        timeout(HANDOFF_DEADLINE, handoff).await?
    }
}
