//! Keeps sockets in the sandbox where its programs will connect.
//!
//! Where connections are redirected, one port takes them all. Elsewhere a name's made-up address is
//! on the loopback, and has a socket for each of its ports for as long as that is in use. Such a
//! socket keeps a server from listening on all addresses at its port, so programs are also told of a
//! proxy, which needs none.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ipnet::Ipv4Net;
use staybox_protocol::{Channel, GatewayRequest, Item, Reply, Stream};
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

use crate::capture::{self, PORT};
use crate::carry;
use crate::gateway::Gateway;
use crate::guest::{Guest, Lent};
use crate::host::{Host, HostName, Target};
use crate::serve::{self, MAX_QUERIES};
use crate::socket::{Client, Relayed};

pub const LOOPBACK_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(127, 19, 0, 0), 16);
pub const NAME_SERVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);
/// Where redirected connections arrive, or else where the proxy is.
pub const ENTRANCE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, PORT);

const MAX_LISTENERS: usize = 96;
/// Longer than programs keep an answer.
const LISTENS_FOR: Duration = Duration::from_secs(120);
/// How often, and how many times, to try for an address that the last gateway may still hold.
/// Over a bridge, the guest may need seconds to learn that that one has died.
const BIND_PAUSE: Duration = Duration::from_millis(20);
const BIND_TRIES: usize = 350;
/// A datagram's peer, as the guest writes it.
const PEER_BYTES: usize = 6;

pub struct Sockets {
    pub guest: Guest,
    pub gateway: Rc<Gateway>,
    pub is_redirected: bool,
    /// Ends the process if this is no longer the sandbox's gateway.
    pub check: Box<dyn Fn()>,
    pub places: Arc<Semaphore>,
    pub listeners: Mutex<HashMap<SocketAddrV4, Listener>>,
}

pub struct Listener {
    task: JoinHandle<()>,
    last_used: Rc<Cell<Instant>>,
}

impl Sockets {
    pub async fn open(self: &Rc<Self>) -> io::Result<()> {
        let entrance = self.bind_soon(ENTRANCE, false).await?;
        let name_server = if self.is_redirected { ENTRANCE } else { NAME_SERVER };
        let queries = self.bind_soon(name_server, true).await?;
        let this = self.clone();
        spawn_local(async move { this.accept_all(entrance, &Cell::new(Instant::now())).await });
        let this = self.clone();
        let expect = async move |name: &HostName, address| this.expect(name, address).await;
        match queries {
            Lent::Descriptor(socket) => {
                rustix::io::ioctl_fionbio(&socket, true)?;
                let socket = UdpSocket::from_std(socket.into())?;
                spawn_local(serve::answer_queries(self.gateway.clone(), socket, expect));
            }
            Lent::Relayed(stream) => drop(spawn_local(self.clone().answer_relayed(stream))),
        }
        Ok(())
    }

    async fn bind_soon(&self, address: SocketAddrV4, datagrams: bool) -> io::Result<Lent> {
        let mut tries = 1..BIND_TRIES;
        loop {
            match self.guest.bind(address, datagrams).await {
                Err(cause) if cause.kind() != io::ErrorKind::TimedOut && tries.next().is_some() => {
                    sleep(BIND_PAUSE).await;
                }
                bound => {
                    return bound.map_err(|it| io::Error::other(format!("at {address}, {it}")));
                }
            }
        }
    }

    async fn answer_relayed(self: Rc<Self>, Stream { sender, mut inbox, .. }: Stream) {
        let places = Arc::new(Semaphore::new(MAX_QUERIES));
        while let Ok(place) = places.clone().acquire_owned().await
            && let Some(Item::Data(_, mut datagram)) = inbox.next().await
        {
            datagram.truncate(PEER_BYTES + crate::dns::MAX_QUERY);
            datagram.shrink_to_fit();
            let (this, sender) = (self.clone(), sender.clone());
            spawn_local(async move {
                let expect = async |name: &HostName, address| this.expect(name, address).await;
                if let Some((peer, query)) = datagram.split_at_checked(PEER_BYTES)
                    && let Some(reply) = this.gateway.answer(query, expect).await
                {
                    let _ = sender.data(Channel::Main, [peer, &reply].concat()).await;
                }
                drop(place);
            });
        }
    }

    /// Listens where a program that has looked this name up may connect.
    async fn expect(self: &Rc<Self>, name: &HostName, address: Ipv4Addr) {
        if self.is_redirected {
            return;
        }
        let mut listeners = self.listeners.lock().await;
        listeners.retain(|_, it| !it.task.is_finished());
        for port in self.gateway.policy().likely_ports(name).into_iter().take(MAX_LISTENERS) {
            let address = SocketAddrV4::new(address, port);
            if let Some(listener) = listeners.get(&address) {
                listener.last_used.set(Instant::now());
                continue;
            }
            if listeners.len() == MAX_LISTENERS
                && let Some((&oldest, it)) = listeners.iter().min_by_key(|it| it.1.last_used.get())
            {
                it.task.abort();
                listeners.remove(&oldest);
            }
            match self.guest.bind(address, false).await {
                Ok(socket) => drop(listeners.insert(address, self.listen_for_a_while(socket))),
                Err(cause) => {
                    drop(
                        self.gateway.fail(&Target { host: Host::Name(name.clone()), port }, cause),
                    );
                }
            }
        }
    }

    fn listen_for_a_while(self: &Rc<Self>, socket: Lent) -> Listener {
        let last_used = Rc::new(Cell::new(Instant::now()));
        let (this, used) = (self.clone(), last_used.clone());
        let task = spawn_local(async move {
            let unused = async {
                while used.get().elapsed() < LISTENS_FOR {
                    sleep_until(used.get() + LISTENS_FOR).await;
                }
            };
            tokio::select! {
                _ = this.accept_all(socket, &used) => {}
                () = unused => {}
            }
        });
        Listener { task, last_used }
    }

    async fn accept_all(
        self: &Rc<Self>,
        socket: Lent,
        last_used: &Cell<Instant>,
    ) -> io::Result<()> {
        match socket {
            Lent::Descriptor(socket) => {
                let listener = std::net::TcpListener::from(socket);
                listener.set_nonblocking(true)?;
                capture::tune(&listener)?;
                let listener = TcpListener::from_std(listener)?;
                loop {
                    let (destination, client) = serve::accept(&listener, &self.places).await;
                    last_used.set(Instant::now());
                    spawn_local(self.clone().serve(destination, client));
                }
            }
            Lent::Relayed(mut announcements) => {
                while announcements.inbox.next().await.is_some() {
                    last_used.set(Instant::now());
                    let accepted = self.guest.ask(GatewayRequest::Accept).await;
                    if let Ok((Reply::Destination((address, port)), stream)) = accepted
                        && let Ok(place) = self.places.clone().try_acquire_owned()
                    {
                        let client = Box::new(Relayed::new(stream, place));
                        spawn_local(
                            self.clone().serve(SocketAddrV4::new(address.into(), port), client),
                        );
                    }
                }
                Ok(())
            }
        }
    }

    async fn serve(self: Rc<Self>, destination: SocketAddrV4, client: Client) {
        (self.check)();
        let _ = match destination == ENTRANCE && !self.is_redirected {
            true => Box::pin(carry::proxy(&self.gateway, client)).await,
            false => serve::connect(&self.gateway, destination, client).await,
        };
    }
}
