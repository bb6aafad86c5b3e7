//! Reaching servers on the sandbox's loopback.

use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use staybox_protocol::{CHUNK, Incoming, Item, Reply, Request, relay};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork_safety::Unshared;
use crate::transport::call::Call;

/// A quarter of a handle's streams, so that its other calls go on under any load.
const MAX_CONNECTIONS: usize = 1024;
/// How long the last bytes of a dropped stream may wait for the server to read them.
const LINGER: Duration = Duration::from_secs(10);
/// How long to wait for descriptors when there are none to accept with.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// # Ports
///
/// These reach a server that listens on the sandbox's `127.0.0.1`, or else its `::1`. They need
/// no network in the sandbox.
impl Sandbox {
    /// Connects to a TCP port, or fails with [`ErrorKind::ConnectionRefused`].
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> Result<(), Box<dyn std::error::Error>> {
    /// use tokio::io::{AsyncReadExt, AsyncWriteExt};
    ///
    /// let mut server = sandbox.connect(8000).await?;
    /// server.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
    /// let mut page = String::new();
    /// server.take(1 << 20).read_to_string(&mut page).await?;
    /// # Ok(()) }
    /// ```
    pub async fn connect(&self, port: u16) -> Result<PortStream> {
        let mut remote = Remote::connect(self, port).await?;
        let (near, mut far) = tokio::io::duplex(CHUNK);
        let (in_use, dropped) = oneshot::channel();
        let stream = PortStream { pipe: near, failure: Arc::default(), _in_use: in_use };
        let failure = stream.failure.clone();
        tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(&mut far);
            tokio::select! {
                relayed = remote.relay(reader, writer) => if let Err(error) = relayed {
                    failure.get_or_init(|| error);
                },
                () = async { let _ = dropped.await; sleep(LINGER).await } => {}
            }
        });
        Ok(stream)
    }

    /// Forwards connections from `127.0.0.1:local_port` on the host to `port` in the sandbox. A
    /// `local_port` of 0 picks a free one.
    ///
    /// The server need not be up yet: until it is, connections are reset, with a notice.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// let forwarder = sandbox.forward(0, 8000).await?;
    /// println!("open http://{}", forwarder.local_addr());
    /// # Ok(()) }
    /// ```
    pub async fn forward(&self, local_port: u16, port: u16) -> Result<Forwarder> {
        check(port)?;
        let wanted = SocketAddr::from((Ipv4Addr::LOCALHOST, local_port));
        let (listener, address) = listen(wanted).map_err(|cause| {
            Error::io(format!("cannot listen on {wanted}"), cause)
                .with_hint("choose another local port, or 0 for any that is free")
        })?;
        let (sandbox, awake) = (self.clone(), self.keep_awake().await?);
        let listener = Listener(Arc::new(Mutex::new(Some(listener))));
        let shared = listener.clone();
        let task = tokio::spawn(async move {
            serve(&sandbox, &shared, port).await;
            drop(awake);
        });
        Ok(Forwarder { address, _listener: listener, task })
    }
}

/// A TCP connection to a server in the sandbox. Shutting it down is a half-close.
#[derive(Debug)]
pub struct PortStream {
    pipe: DuplexStream,
    /// Set before the pipe's other end is dropped, so that a cut is never taken for the end.
    failure: Arc<OnceLock<Error>>,
    _in_use: oneshot::Sender<()>,
}

impl AsyncRead for PortStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.pipe).poll_read(context, buffer))?;
        Poll::Ready(match self.failure.get() {
            Some(error) if room > 0 && buffer.remaining() == room => {
                Err(io::Error::new(io::ErrorKind::ConnectionReset, error.clone()))
            }
            _ => Ok(()),
        })
    }
}

impl AsyncWrite for PortStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.pipe).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_shutdown(context)
    }
}

/// A port on the host that leads into the sandbox, and keeps the sandbox awake.
///
/// It carries 1,024 connections at a time; more wait. Each heals the handle, as any call does.
/// Dropping it closes the port and its connections.
#[derive(Debug)]
#[must_use = "the port is closed when this is dropped"]
pub struct Forwarder {
    address: SocketAddr,
    _listener: Listener,
    task: JoinHandle<()>,
}

impl Forwarder {
    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A socket that closes with the first of its holders: a dropped forwarder's port is free at
/// once, although its task ends later.
#[derive(Clone, Debug)]
struct Listener(Arc<Mutex<Option<Unshared<TcpListener>>>>);

impl Listener {
    async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        poll_fn(|context| match &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(socket) => socket.poll_accept(context),
            None => Poll::Pending,
        })
        .await
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

fn check(port: u16) -> Result<()> {
    let zero = || Error::new(ErrorKind::InvalidInput, "a port in the sandbox cannot be 0");
    if port == 0 { Err(zero()) } else { Ok(()) }
}

fn listen(address: SocketAddr) -> io::Result<(Unshared<TcpListener>, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((Unshared::new(socket.listen(MAX_CONNECTIONS as u32)?), address))
}

/// Serves until the handle turns out to be closed.
async fn serve(sandbox: &Sandbox, listener: &Listener, port: u16) {
    let mut connections = JoinSet::new();
    // A browser retries many times a second, so a failure is told only when it is news.
    let mut last_failure = None;
    while sandbox.ensure_open().is_ok() {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((socket, _)) => drop(connections.spawn(carry(sandbox.clone(), socket, port))),
                Err(_) => sleep(ACCEPT_PAUSE).await,
            },
            Some(joined) = connections.join_next() => {
                let outcome = joined.unwrap_or(Ok(()));
                let kind = outcome.as_ref().err().map(Error::kind);
                if std::mem::replace(&mut last_failure, kind) != kind && let Err(error) = outcome {
                    sandbox.notifier().warn(error.to_string());
                }
            }
        }
    }
}

/// Carries one connection. It fails only if it cannot be made.
async fn carry(sandbox: Sandbox, mut socket: TcpStream, port: u16) -> Result<()> {
    let _ = socket.set_nodelay(true);
    let (reader, writer) = socket.split();
    let whole = match Remote::connect(&sandbox, port).await {
        Ok(mut remote) => Ok(remote.relay(reader, writer).await.is_ok()),
        Err(error) => Err(error),
    };
    if !matches!(whole, Ok(true)) {
        let _ = socket.set_zero_linger();
    }
    whole.map(drop)
}

/// The sandbox's end of a connection.
struct Remote {
    call: Call,
    failure: Option<Error>,
}

impl Remote {
    async fn connect(sandbox: &Sandbox, port: u16) -> Result<Self> {
        check(port)?;
        let mut call = sandbox.call(&Request::Connect(port)).await?;
        match call.reply().await? {
            Reply::Started => Ok(Self { call, failure: None }),
            _ => Err(call.unexpected()),
        }
    }

    async fn relay(
        &mut self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let sender = self.call.sender.clone();
        let relayed = relay(reader, writer, &sender, self).await;
        relayed.map_err(|_| self.failure.take().unwrap_or_else(|| self.call.unexpected()))
    }
}

impl Incoming for Remote {
    async fn next_item(&mut self) -> Option<Item> {
        self.call.next().await.map_err(|error| self.failure = Some(error)).ok()
    }
}
