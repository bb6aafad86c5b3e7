//! The gateway of a sandbox that has rules. It runs on a thread of its own, which others call on.

mod sockets;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::rc::Rc;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, SystemTime};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use staybox_protocol::layout::CERTIFICATES;
use staybox_protocol::{GatewayRequest, Stream};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::{LocalSet, spawn_local};

use self::sockets::{ENTRANCE, LOOPBACK_RANGE, NAME_SERVER, Sockets};
use crate::capture::MADE_UP_RANGE;
use crate::gateway::Gateway;
use crate::guest::Guest;
use crate::log::Record;
use crate::policy::Policy;
use crate::serve;

/// More than any call waits for the guest.
const STUCK_AFTER: Duration = Duration::from_secs(12);
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
const NO_PROXY: &str = "localhost,127.0.0.1,::1,0.0.0.0";
/// Few programs read the first, and each of the others is read by one that does not.
const CERTIFICATE_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

/// How a gateway reaches its sandbox.
#[derive(Debug)]
pub struct Way {
    /// A connection on which the guest is about to say hello.
    pub socket: OwnedFd,
    /// Whether what comes on it is an exec's output, as Docker frames it.
    pub is_framed: bool,
    /// Where the guest can send sockets, if the sandbox is on this machine.
    pub handoff: Option<UnixListener>,
    /// Whether the sandbox has a capture's redirect.
    pub is_redirected: bool,
}

type Job = Box<dyn FnOnce(Rc<Sockets>) + Send>;

/// A running gateway. Each call blocks, for a bounded time.
pub struct Service {
    jobs: UnboundedSender<Job>,
    end: Box<dyn Fn()>,
}

impl Service {
    /// Takes the place of the sandbox's last gateway. Nothing is allowed until it is configured.
    ///
    /// `end` must end the process. It is called when the guest has gone or has another gateway, when
    /// a call is not answered, or if `is_wanted` says no, which is asked before each connection.
    pub fn start(
        way: Way,
        is_wanted: impl Fn() -> bool + Send + 'static,
        end: impl Fn() + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (runtime, (jobs, mut queue)) = (serve::runtime()?, unbounded_channel::<Job>());
        let (report, outcome) = sync_channel(1);
        let (guest, [end_early, end_with_guest, end_if_stuck]) =
            (way.socket.try_clone()?, [(); 3].map(|()| end.clone()));
        thread::Builder::new().name("gateway".into()).spawn(move || {
            let check = Box::new(move || _ = (!is_wanted()).then(&end_early));
            LocalSet::new().block_on(&runtime, async {
                let (sockets, mut claim) = match open(way, check).await {
                    Ok(opened) => opened,
                    Err(cause) => return drop(report.send(Err(cause))),
                };
                let _ = report.send(Ok(()));
                loop {
                    tokio::select! {
                        Some(job) = queue.recv() => job(sockets.clone()),
                        _ = claim.inbox.next() => return end(),
                    }
                }
            });
        })?;
        outcome.recv().map_err(io::Error::other)??;
        // A sandbox can stop that thread for good, by making a socket that it has lent block.
        thread::Builder::new().name("guest".into()).spawn(move || {
            let _ = retry_on_intr(|| poll(&mut [PollFd::new(&guest, PollFlags::RDHUP)], None));
            end_with_guest();
        })?;
        Ok(Self { jobs, end: Box::new(end_if_stuck) })
    }

    /// Puts this policy in force, and ends the connections that it does not allow.
    pub fn set_policy(&self, policy: Policy, values: BTreeMap<String, String>) -> io::Result<()> {
        self.call(async |sockets| {
            sockets.gateway.values.borrow_mut().extend(values);
            sockets.gateway.set_policy(policy);
            configure(&sockets, true).await
        })
    }

    /// Takes these values of secrets, and gives the names of those that still have none.
    pub fn refresh(&self, values: BTreeMap<String, String>) -> io::Result<Vec<String>> {
        self.call(async |sockets| {
            let (gateway, policy) = (&sockets.gateway, sockets.gateway.policy());
            let names = || policy.secrets.iter().map(|it| it.name.clone());
            let wanted = values.into_iter().filter(|(name, _)| names().any(|it| it == *name));
            gateway.values.borrow_mut().extend(wanted);
            if !policy.secrets.is_empty() {
                // The sandbox may have installed other authorities. If it fails, the last ones stay.
                let _ = configure(&sockets, false).await;
            }
            let mut missing =
                Vec::from_iter(names().filter(|it| !gateway.values.borrow().contains_key(it)));
            missing.dedup();
            Ok(missing)
        })
    }

    /// Where the sandbox has tried to go since then, the newest first.
    pub fn records(&self, since: SystemTime) -> io::Result<Vec<Record>> {
        self.call(async move |sockets| Ok(sockets.gateway.log.borrow().since(since)))
    }

    fn call<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(Rc<Sockets>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (report, outcome) = sync_channel(1);
        let job = move |sockets| drop(spawn_local(async move { report.send(work(sockets).await) }));
        let _ = self.jobs.send(Box::new(job));
        outcome.recv_timeout(STUCK_AFTER).inspect_err(|_| (self.end)()).map_err(io::Error::other)?
    }
}

/// Also gives the stream that ends when this gateway has to.
async fn open(way: Way, check: Box<dyn Fn()>) -> io::Result<(Rc<Sockets>, Stream)> {
    let Way { socket, is_framed, handoff, is_redirected } = way;
    let guest = Guest::greet(socket, is_framed, handoff).await?;
    let (_, claim) = guest.ask(GatewayRequest::Claim).await?;
    let range = if is_redirected { MADE_UP_RANGE } else { LOOPBACK_RANGE };
    let gateway = Gateway::new(Policy::new(Vec::new()), range);
    let (places, listeners) = (serve::places(), Default::default());
    let sockets = Rc::new(Sockets { guest, gateway, is_redirected, check, places, listeners });
    sockets.open().await?;
    Ok((sockets, claim))
}

/// Tells the sandbox's programs what they need to know.
async fn configure(sockets: &Sockets, with_resolver: bool) -> io::Result<()> {
    let (mut variables, mut resolver, mut authority) = (Vec::new(), String::new(), String::new());
    let mut set = |names: &[&str], value: &str| {
        variables.extend(names.iter().map(|&name| (name.into(), value.into())));
    };
    if !sockets.is_redirected {
        set(&PROXY_VARIABLES, &format!("http://{ENTRANCE}"));
        set(&["no_proxy", "NO_PROXY"], NO_PROXY);
        if with_resolver {
            resolver = format!("nameserver {}\n", NAME_SERVER.ip());
        }
    }
    let policy = sockets.gateway.policy();
    if !policy.secrets.is_empty() {
        set(&CERTIFICATE_VARIABLES, CERTIFICATES);
        authority = sockets.gateway.tls()?.authority();
    }
    policy.secrets.iter().for_each(|secret| set(&[&secret.name], &secret.placeholder()));
    let (resolver, authority) = (resolver.into(), authority.into());
    sockets.guest.ask(GatewayRequest::Configure { variables, resolver, authority }).await.map(drop)
}
