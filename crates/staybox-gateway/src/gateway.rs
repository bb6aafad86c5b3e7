//! Decides, resolves and connects for one sandbox, and keeps a log of that.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::rc::Rc;
use std::time::SystemTime;

use hyper_util::client::proxy::matcher::Matcher;
use ipnet::Ipv4Net;
use tokio::sync::watch;
use tokio::task::spawn_local;

use crate::dial::dial;
use crate::dns::Query;
use crate::error::Error;
use crate::host::{Host, HostName, Target};
use crate::log::{Log, Outcome, Record};
use crate::names::Names;
use crate::policy::Policy;
use crate::proxy::Proxy;
use crate::public::is_metadata_service;
use crate::relay::Relay;
use crate::resolver::Resolver;
use crate::rule::{HTTP_PORT, HTTPS_PORT};
use crate::socket::Socket;
use crate::tls::Tls;

/// One sandbox's way out. It runs in a tokio `LocalSet`, and its caller bounds the calls in flight.
pub struct Gateway {
    policy: watch::Sender<Rc<Policy>>,
    proxies: Matcher,
    names: RefCell<Names>,
    tls: OnceCell<Tls>,
    /// The secrets' values, by name.
    pub values: RefCell<BTreeMap<String, String>>,
    pub log: RefCell<Log>,
    pub resolver: Resolver,
    pub relay: Relay,
}

/// A target that the policy allows, and its addresses. It has none if a proxy is to find them.
#[derive(Clone)]
pub struct Route {
    pub target: Target,
    pub addresses: Vec<IpAddr>,
}

/// The way to a server, once it is open.
pub enum Server {
    Socket(Socket),
    /// Proxies commonly refuse a tunnel to port 80, and want each request instead.
    Requests,
}

impl Gateway {
    /// A gateway that takes its made-up addresses from `range`, which is at least a /19, and its
    /// proxies from the environment.
    pub fn new(policy: Policy, range: Ipv4Net) -> Rc<Self> {
        Rc::new(Self {
            policy: watch::Sender::new(policy.into()),
            proxies: Matcher::from_env(),
            names: RefCell::new(Names::new(range)),
            tls: OnceCell::new(),
            values: RefCell::default(),
            log: RefCell::default(),
            resolver: Resolver::new(),
            relay: Relay::new(),
        })
    }

    pub fn policy(&self) -> Rc<Policy> {
        self.policy.borrow().clone()
    }

    /// Ends the connections that it does not allow, and forgets the values that it has no use for.
    pub fn set_policy(&self, policy: Policy) {
        self.values.borrow_mut().retain(|name, _| policy.secrets.iter().any(|it| it.name == *name));
        self.policy.send_replace(policy.into());
    }

    /// It is made when a secret first needs it.
    pub fn tls(&self) -> io::Result<&Tls> {
        match self.tls.get() {
            Some(tls) => Ok(tls),
            None => Tls::new().map(|tls| self.tls.get_or_init(|| tls)),
        }
    }

    /// The reply to a DNS message, if it deserves one. `expect` is told of the address in it first.
    pub async fn answer(
        &self,
        message: &[u8],
        expect: impl AsyncFnOnce(&HostName, Ipv4Addr),
    ) -> Option<Vec<u8>> {
        let query = Query::parse(message)?;
        let found = match query.labels().map(HostName::from_labels) {
            Some(Some(name)) => Some(self.look_up(&name, expect).await),
            Some(None) => Some(Err(Error::NoSuchHost)),
            None => None,
        };
        query.reply(found)
    }

    async fn look_up(
        &self,
        name: &HostName,
        expect: impl AsyncFnOnce(&HostName, Ipv4Addr),
    ) -> Result<Ipv4Addr, Error> {
        // Programs expect the host's name to resolve, whether or not they may connect to it.
        if !name.is_host_alias() {
            self.judge(&Host::Name(name.clone()), None).await?;
        }
        let address = self.names.borrow_mut().address(name);
        expect(name, address).await;
        Ok(address)
    }

    /// What the sandbox means by a connection to this address.
    pub fn target(&self, destination: SocketAddrV4) -> Option<Target> {
        let host = self.names.borrow_mut().host(*destination.ip())?;
        Some(Target { host, port: destination.port() })
    }

    pub async fn route(&self, target: Target) -> Result<Route, Error> {
        Ok(Route { addresses: self.judge(&target.host, Some(target.port)).await?, target })
    }

    /// Does the work for as long as the policy allows the route.
    pub async fn while_allowed<T>(
        &self,
        Route { target, addresses }: &Route,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut policy = self.policy.subscribe();
        let forbids = |policy: &Rc<Policy>| {
            let allows = |address| policy.allows(&target.host, address, Some(target.port));
            !addresses.iter().all(|&it| allows(Some(it))) || addresses.is_empty() && !allows(None)
        };
        tokio::select! {
            biased;
            _ = policy.wait_for(forbids) => Err(Error::Refused),
            outcome = work => outcome,
        }
    }

    /// The same, for work that goes on by itself.
    pub fn spawn_while_allowed(self: &Rc<Self>, route: &Route, work: impl Future + 'static) {
        let (this, route) = (self.clone(), route.clone());
        spawn_local(async move { _ = this.while_allowed(&route, async { Ok(work.await) }).await });
    }

    /// Ready once a connection by this route may not go on unless its names have been checked.
    pub async fn needs_checking(&self, route: &Route) {
        let mut policy = self.policy.subscribe();
        while policy.changed().await.is_ok() && !self.checks_names(route) {}
    }

    pub fn proxy(&self, target: &Target) -> Option<Proxy> {
        Proxy::to(&target.host, target.port, &self.proxies)
    }

    /// Many sites may share the address that an allowed name has.
    pub fn checks_names(&self, Route { target, addresses }: &Route) -> bool {
        let policy = self.policy();
        policy.secrets_for(target).next().is_some() || !policy.allows_any_name(target, addresses)
    }

    pub async fn open(&self, route: &Route) -> Result<Server, Error> {
        if route.target.port == HTTP_PORT && self.proxy(&route.target).is_some() {
            return Ok(Server::Requests);
        }
        self.connect(route).await.map(Server::Socket)
    }

    pub async fn connect(&self, Route { target, addresses }: &Route) -> Result<Socket, Error> {
        let connected = match self.proxy(target) {
            None => dial(addresses, target.port).await,
            // Boxed, so that the connections that need no proxy don't pay for its state.
            Some(proxy) => Box::pin(proxy.tunnel(&self.resolver)).await,
        };
        Ok(Socket::new(self.noted(target, connected)?, None))
    }

    /// Logs what came of going to an allowed target.
    pub fn noted<T>(&self, target: &Target, outcome: io::Result<T>) -> Result<T, Error> {
        match outcome {
            Ok(value) => {
                self.note(&target.host, Some(target.port), Outcome::Allowed, None, None);
                Ok(value)
            }
            Err(cause) => Err(self.fail(target, cause)),
        }
    }

    pub fn fail(&self, Target { host, port }: &Target, cause: io::Error) -> Error {
        self.note(host, Some(*port), Outcome::Failed, Some(&cause), None);
        cause.into()
    }

    /// Logs a refusal that no rule would lift.
    pub fn refuse(&self, Target { host, port }: &Target, reason: impl Display) -> Error {
        self.note(host, Some(*port), Outcome::Blocked, Some(&reason), None);
        Error::Refused
    }

    fn note(
        &self,
        host: &Host,
        port: Option<u16>,
        outcome: Outcome,
        reason: Option<&dyn Display>,
        rule: Option<String>,
    ) {
        let (host, reason, last) =
            (host.to_string(), reason.map(ToString::to_string), SystemTime::now());
        self.log.borrow_mut().add(Record { host, port, outcome, reason, rule, count: 1, last });
    }

    async fn judge(&self, host: &Host, port: Option<u16>) -> Result<Vec<IpAddr>, Error> {
        let judged = self.allowed_addresses(host, port).await;
        match &judged {
            Ok(_) => {}
            Err(Error::Refused) => {
                let reason = match host {
                    Host::Name(name) if self.policy().has_name(name, port) => {
                        "it leads to an address that is not public"
                    }
                    _ => "no rule allows it",
                };
                self.note(host, port, Outcome::Blocked, Some(&reason), rule_for(host, port));
            }
            Err(error) => self.note(host, port, Outcome::Failed, Some(error), None),
        }
        judged
    }

    /// Those of the host's addresses that the policy allows. None, if a proxy is to find them.
    async fn allowed_addresses(
        &self,
        host: &Host,
        port: Option<u16>,
    ) -> Result<Vec<IpAddr>, Error> {
        let has_proxy = |port| Proxy::to(host, port, &self.proxies).is_some();
        let has_proxy =
            port.map_or_else(|| has_proxy(HTTP_PORT) || has_proxy(HTTPS_PORT), has_proxy);
        let mut addresses = match host {
            Host::Name(name) if !self.policy().allows_lookup(name) => return Err(Error::Refused),
            Host::Name(name) => self.resolver.resolve(name, has_proxy).await?,
            Host::Address(address) => vec![IpAddr::V4(*address)],
        };
        let allows = |address| self.policy().allows(host, address, port);
        let is_allowed = match (addresses.is_empty(), has_proxy) {
            (true, false) => return Err(Error::NoSuchHost),
            (true, true) => allows(None),
            // A proxy is given the name, and could pick any of them.
            (false, true) => addresses.iter().all(|&address| allows(Some(address))),
            (false, false) => {
                addresses.retain(|&address| allows(Some(address)));
                !addresses.is_empty()
            }
        };
        if is_allowed { Ok(addresses) } else { Err(Error::Refused) }
    }
}

/// The narrowest rule that allows it. None is offered for what would expose the machine's identity
/// in a cloud, or for what no rule can allow.
pub fn rule_for(host: &Host, port: Option<u16>) -> Option<String> {
    match (host, port) {
        (Host::Address(it), _) if it.is_loopback() || it.is_unspecified() => None,
        (Host::Name(name), _) if name.as_str() == "localhost" => None,
        _ if is_metadata_service(host) => None,
        (_, None | Some(HTTP_PORT | HTTPS_PORT)) => Some(host.to_string()),
        (_, Some(port)) => Some(format!("{host}:{port}")),
    }
}
