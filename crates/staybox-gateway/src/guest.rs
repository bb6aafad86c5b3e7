//! The gateway's connection to the guest, which lends it sockets in the sandbox.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, getsockname, recvmsg};
use staybox_protocol::{
    CHUNK, GatewayRequest, GuestHello, HostHello, Item, KNOWS_GATEWAYS, Opener, Reply, Request,
    Role, Stream, VERSION, host_end, read_hello, write_hello,
};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Mutex;
use tokio::task::spawn_local;
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(10);
/// The most connections to the handoff socket that are looked at for one socket.
const MAX_HANDOFFS: usize = 64;
const STDOUT: u8 = 1;

pub struct Guest {
    opener: Opener,
    /// Held while a socket is on its way.
    handoff: Mutex<Option<UnixListener>>,
}

/// A socket in the sandbox.
pub enum Lent {
    /// The socket itself, so that nothing passes through the guest.
    Descriptor(OwnedFd),
    Relayed(Stream),
}

impl Guest {
    /// `is_framed` says that what comes is an exec's output, as Docker frames it.
    pub async fn greet(
        socket: OwnedFd,
        is_framed: bool,
        handoff: Option<UnixListener>,
    ) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        // Only reads and writes are asked of it, so it may as well be a TCP socket.
        let (reader, mut writer) = UnixStream::from_std(socket.into())?.into_split();
        let mut reader: Box<dyn AsyncRead + Unpin> =
            if is_framed { Box::new(unframe(reader)) } else { Box::new(reader) };
        let hello: GuestHello =
            timeout(DEADLINE, read_hello(&mut reader)).await?.map_err(io::Error::other)?;
        if hello.version < KNOWS_GATEWAYS {
            return Err(io::Error::other("the guest is too old"));
        }
        let hello = HostHello { version: VERSION, role: Role::Gateway };
        timeout(DEADLINE, write_hello(&mut writer, &hello)).await?.map_err(io::Error::other)?;
        let (opener, driver) = host_end(reader, writer);
        spawn_local(driver);
        handoff.iter().try_for_each(|it| it.set_nonblocking(true))?;
        Ok(Self { opener, handoff: handoff.into() })
    }

    /// Gives the first reply, and the stream.
    pub async fn ask(&self, request: GatewayRequest) -> io::Result<(Reply, Stream)> {
        let mut stream = self.opener.open(&Request::Gateway(request)).map_err(io::Error::other)?;
        match timeout(DEADLINE, stream.inbox.next()).await? {
            Some(Item::Reply(Reply::Failed(failure))) => {
                Err(io::Error::other(failure.message.chars().take(300).collect::<String>()))
            }
            Some(Item::Reply(reply)) => Ok((reply, stream)),
            _ => Err(io::Error::other("the guest gave no answer")),
        }
    }

    pub async fn bind(&self, address: SocketAddrV4, datagrams: bool) -> io::Result<Lent> {
        let handoff = self.handoff.lock().await;
        let (endpoint, hand_over) = ((address.ip().octets(), address.port()), handoff.is_some());
        match (self.ask(GatewayRequest::Bind { endpoint, datagrams, hand_over }).await?, &*handoff)
        {
            ((Reply::Done, _), Some(handoff)) => {
                let is_there = |it: &OwnedFd| getsockname(it).is_ok_and(|it| it == address.into());
                let peers = handoff.incoming().take(MAX_HANDOFFS).map_while(Result::ok);
                let socket = peers.filter_map(|peer| receive(&peer)).find(is_there);
                socket.map(Lent::Descriptor).ok_or_else(|| io::Error::other("no socket came"))
            }
            ((_, stream), _) => Ok(Lent::Relayed(stream)),
        }
    }
}

fn receive(peer: &std::os::unix::net::UnixStream) -> Option<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    recvmsg(peer, &mut [IoSliceMut::new(&mut [0])], &mut control, flags).ok()?;
    control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut rights) => rights.next(),
        _ => None,
    })
}

/// Each frame has its stream, three zeros, and its length in big-endian order.
fn unframe(frames: impl AsyncRead + Unpin + 'static) -> impl AsyncRead + Unpin {
    let (reader, mut writer) = tokio::io::duplex(CHUNK);
    spawn_local(async move {
        let mut frames = BufReader::with_capacity(CHUNK, frames);
        while let Ok(header) = frames.read_u64().await {
            let mut payload = (&mut frames).take(header & u64::from(u32::MAX));
            match header.to_be_bytes()[0] {
                STDOUT => tokio::io::copy_buf(&mut payload, &mut writer).await?,
                _ => tokio::io::copy_buf(&mut payload, &mut tokio::io::sink()).await?,
            };
        }
        io::Result::Ok(())
    });
    reader
}
