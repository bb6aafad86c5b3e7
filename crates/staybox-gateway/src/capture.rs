//! Catches what programs send outward in a network namespace that has only a loopback device.
//!
//! A default route makes every address look reachable, and nftables redirects lookups and
//! connections to two sockets. A socket stays in the namespace that it was made in, so a process
//! on the host can serve them, with no hop through the guest.

mod netlink;
mod redirect;
mod route;

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::Duration;

use ipnet::Ipv4Net;
use rustix::net::{listen, sockopt};

/// What the sandbox's `/etc/resolv.conf` must hold.
pub const RESOLV_CONF: &str = "nameserver 198.18.0.2\n";

// These come from the range for benchmarks, which no real server has.
const SANDBOX: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const NAME_SERVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(198, 18, 0, 2), 53);
pub const MADE_UP_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 19, 0, 0), 16);

/// The one port that is taken from the sandbox. IANA reserves it, so no service uses it.
pub const PORT: u16 = 49151;
const BACKLOG: i32 = 4096;
/// The kernel forgets the redirect of a half-closed connection that is silent for a minute.
const KEEPALIVE: Duration = Duration::from_secs(25);

/// The sockets at which a network namespace's lookups and outward connections arrive.
#[derive(Debug)]
pub struct Capture {
    pub(crate) connections: TcpListener,
    pub(crate) queries: UdpSocket,
    /// Only held. Closing it just after a change can wait for an RCU grace period.
    pub(crate) netfilter: OwnedFd,
}

impl Capture {
    /// How many descriptors a capture consists of.
    pub const FDS: usize = 3;

    /// Sets up the calling thread's network namespace, which must be new. Needs `CAP_NET_ADMIN` there.
    pub fn install() -> io::Result<Self> {
        route::everything_to_loopback(SANDBOX).map_err(failed("cannot add the sandbox's route"))?;
        let (connections, queries) = bind().map_err(failed("cannot listen in the sandbox"))?;
        let netfilter = redirect::install(SANDBOX, NAME_SERVER, PORT).map_err(failed(
            "the default network needs the kernel's nf_tables, nft_chain_nat and nft_redir",
        ))?;
        Ok(Self { connections, queries, netfilter })
    }

    /// Its descriptors, to send to the process that will serve it.
    pub fn into_fds(self) -> [OwnedFd; Self::FDS] {
        [self.connections.into(), self.queries.into(), self.netfilter]
    }

    /// Closes its sockets, for the guest to bind others there. What it gives is only to be held.
    pub fn vacate(self) -> OwnedFd {
        self.netfilter
    }

    /// The capture that [`Self::into_fds`] took apart.
    pub fn from_fds([connections, queries, netfilter]: [OwnedFd; Self::FDS]) -> Self {
        Self { connections: connections.into(), queries: queries.into(), netfilter }
    }
}

fn bind() -> io::Result<(TcpListener, UdpSocket)> {
    let address = (Ipv4Addr::LOCALHOST, PORT);
    let (connections, queries) = (TcpListener::bind(address)?, UdpSocket::bind(address)?);
    connections.set_nonblocking(true)?;
    queries.set_nonblocking(true)?;
    listen(&connections, BACKLOG)?;
    tune(&connections)?;
    Ok((connections, queries))
}

/// Sets what each accepted socket inherits.
pub fn tune(listener: &TcpListener) -> io::Result<()> {
    sockopt::set_tcp_nodelay(listener, true)?;
    sockopt::set_socket_keepalive(listener, true)?;
    sockopt::set_tcp_keepidle(listener, KEEPALIVE)?;
    Ok(sockopt::set_tcp_keepintvl(listener, KEEPALIVE)?)
}

fn failed(what: &str) -> impl Fn(io::Error) -> io::Error {
    move |cause| {
        let message = format!("{what}: {cause}; `--network none` and `--network host` do without");
        io::Error::new(cause.kind(), message)
    }
}
