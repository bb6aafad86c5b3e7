//! Lends sockets to the gateway on the host, which is the only network of a sandbox with rules.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use staybox_protocol::layout::{CERTIFICATES, GATEWAY_HANDOFF_NAME, HOST_MOUNT};
use staybox_protocol::{Channel, Endpoint, GatewayRequest, Item, Reply, Sender, Stream};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::port;
use crate::command::Defaults;
use crate::sys::{descriptors, regular};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const BACKLOG: i32 = 4096;
/// The pause when the kernel is out of descriptors or memory.
const RETRY: Duration = Duration::from_millis(50);
/// Where Debian and Alpine, Fedora, and SUSE keep their authorities.
const BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];
const DRAFT: &str = "/dev/staybox-certificates.new";

#[derive(Default)]
pub struct Gateway {
    claim: Cell<Option<Sender>>,
    /// Connections that have been announced, and not yet taken.
    waiting: RefCell<Vec<OwnedFd>>,
    pub is_configured: Cell<bool>,
}

impl Gateway {
    pub async fn serve(
        &self,
        defaults: &Defaults,
        request: GatewayRequest,
        stream: Stream,
    ) -> io::Result<()> {
        match request {
            GatewayRequest::Claim => {
                self.claim.replace(Some(stream.sender.clone())).iter().for_each(Sender::close);
                self.waiting.take();
            }
            GatewayRequest::Configure { variables, resolver, authority } => {
                if !resolver.is_empty() {
                    regular::create("/etc/resolv.conf".as_ref())?.write_all(&resolver)?;
                }
                if !authority.is_empty() {
                    trust(&authority)?;
                }
                defaults.from_gateway.replace(variables);
                self.is_configured.set(true);
            }
            GatewayRequest::Bind { endpoint, datagrams, hand_over } => {
                let socket = bind(endpoint, datagrams)?;
                if !hand_over || send_to_host(&socket).is_err() {
                    return self.attend(socket, datagrams, stream).await;
                }
            }
            GatewayRequest::Accept => {
                let socket = self.waiting.borrow_mut().pop().ok_or(io::ErrorKind::NotFound)?;
                let destination = match sockopt::ip_original_dst(&socket) {
                    Ok(redirected) => redirected,
                    Err(_) => net::getsockname(&socket)?.try_into()?,
                };
                let reply = Reply::Destination((destination.ip().octets(), destination.port()));
                port::join(TcpStream::from_std(socket.into())?, reply, stream).await;
                return Ok(());
            }
        }
        let _ = stream.sender.reply(Reply::Done).await;
        Ok(())
    }

    async fn attend(&self, socket: OwnedFd, datagrams: bool, stream: Stream) -> io::Result<()> {
        let Stream { sender, mut inbox, .. } = stream;
        let socket = descriptors::register(socket, Interest::READABLE)?;
        let _ = sender.reply(Reply::Started).await;
        loop {
            let mut ready = tokio::select! {
                biased;
                item = inbox.next() => {
                    let Some(Item::Data(_, bytes)) = item else { return Ok(()) };
                    if let [high, low, a, b, c, d, message @ ..] = &*bytes {
                        let peer = address(([*a, *b, *c, *d], u16::from_be_bytes([*high, *low])));
                        let _ = net::sendto(&socket, message, SendFlags::empty(), &peer);
                    }
                    continue;
                }
                ready = socket.readable() => ready?,
            };
            let outcome = match datagrams {
                true => receive(socket.get_ref()).map(Some),
                false => net::accept_with(&socket, FLAGS).map(|connection| {
                    self.waiting.borrow_mut().push(connection);
                    None
                }),
            };
            match outcome {
                Ok(Some(datagram)) => _ = sender.data(Channel::Main, datagram).await,
                Ok(None) => _ = sender.reply(Reply::Started).await,
                Err(rustix::io::Errno::AGAIN) => ready.clear_ready(),
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }
}

fn address((octets, port): Endpoint) -> SocketAddrV4 {
    SocketAddrV4::new(octets.into(), port)
}

fn bind(endpoint: Endpoint, datagrams: bool) -> io::Result<OwnedFd> {
    let kind = if datagrams { SocketType::DGRAM } else { SocketType::STREAM };
    let socket = net::socket_with(AddressFamily::INET, kind, FLAGS, None)?;
    sockopt::set_socket_reuseaddr(&socket, !datagrams)?;
    net::bind(&socket, &address(endpoint))?;
    if !datagrams {
        net::listen(&socket, BACKLOG)?;
    }
    Ok(socket)
}

fn receive(socket: &OwnedFd) -> rustix::io::Result<Vec<u8>> {
    let mut message = [0; 512];
    let (length, _, peer) = net::recvfrom(socket, &mut message[..], RecvFlags::empty())?;
    let peer = SocketAddrV4::try_from(peer.ok_or(rustix::io::Errno::INVAL)?)?;
    Ok([&peer.port().to_be_bytes()[..], &peer.ip().octets(), &message[..length]].concat())
}

/// It never waits: the gateway asks for one socket at a time.
fn send_to_host(socket: &OwnedFd) -> io::Result<usize> {
    let host = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?;
    let path = Path::new(HOST_MOUNT).join(GATEWAY_HANDOFF_NAME);
    net::connect(&host, &net::SocketAddrUnix::new(path)?)?;
    descriptors::send(&host, &[0], &[socket.as_fd()])
}

/// By a rename, since a command may be reading the last one.
fn trust(authority: &[u8]) -> io::Result<()> {
    let mut file = regular::create(DRAFT.as_ref())?;
    file.write_all(authority)?;
    if let Some(bundle) = BUNDLES.iter().find_map(|path| regular::open(path.as_ref()).ok()) {
        file.write_all(&regular::read(&bundle)?)?;
    }
    std::fs::rename(DRAFT, CERTIFICATES)
}
