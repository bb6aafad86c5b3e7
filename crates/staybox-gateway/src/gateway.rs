//! Decides, resolves and connects for one sandbox.

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use hyper_util::client::proxy::matcher::Matcher;
use ipnet::Ipv4Net;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::dial::dial;
use crate::dns::Query;
use crate::error::Error;
use crate::host::{Host, HostName};
use crate::names::Names;
use crate::policy::Policy;
use crate::proxy::{HTTP_PORT, HTTPS_PORT, Proxy};
use crate::relay::Relay;
use crate::resolver::Resolver;

/// One sandbox's way out. It runs in a tokio `LocalSet`, and its caller bounds the calls in flight.
pub struct Gateway {
    policy: Policy,
    proxies: Matcher,
    names: RefCell<Names>,
    resolver: Resolver,
    relay: Relay,
}

impl Gateway {
    /// A gateway that takes its made-up addresses from `range`, and its proxies from the environment.
    ///
    /// # Panics
    ///
    /// If the range is smaller than a /19.
    pub fn new(policy: Policy, range: Ipv4Net) -> Self {
        Self {
            policy,
            proxies: Matcher::from_env(),
            names: RefCell::new(Names::new(range)),
            resolver: Resolver::new(),
            relay: Relay::new(),
        }
    }

    /// The reply to a DNS message, if it deserves one.
    pub async fn answer(&self, message: &[u8]) -> Option<Vec<u8>> {
        let query = Query::parse(message)?;
        let found = match query.labels().map(HostName::from_labels) {
            Some(Some(name)) => Some(self.look_up(name).await),
            Some(None) => Some(Err(Error::NoSuchHost)),
            None => None,
        };
        query.reply(found)
    }

    /// Carries a connection that the sandbox made to `destination`, until both directions end.
    ///
    /// After an error the caller must reset the connection, not just close it.
    pub async fn carry(
        &self,
        destination: SocketAddrV4,
        client: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(), Error> {
        let host = self.names.borrow_mut().host(*destination.ip()).ok_or(Error::NoSuchHost)?;
        let port = destination.port();
        let addresses = self.allowed_addresses(&host, Some(port)).await?;
        let mut server = match Proxy::to(&host, port, &self.proxies) {
            None => dial(&addresses, port).await?,
            // Boxed, so that the connections that need no proxy don't pay for its state.
            Some(proxy) if port == HTTP_PORT => {
                return Ok(Box::pin(proxy.forward(client, &self.resolver)).await?);
            }
            Some(proxy) => Box::pin(proxy.tunnel(&self.resolver)).await?,
        };
        let relayed = self.relay.join(client, &mut server).await;
        if relayed.is_err() {
            server.set_zero_linger()?;
        }
        Ok(relayed?)
    }

    async fn look_up(&self, name: HostName) -> Result<Ipv4Addr, Error> {
        // Programs expect the host's name to resolve, whether or not they may connect to it.
        if !name.is_host_alias() {
            self.allowed_addresses(&Host::Name(name.clone()), None).await?;
        }
        Ok(self.names.borrow_mut().address(&name))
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
            Host::Name(name) if !self.policy.allows_lookup(name) => return Err(Error::Refused),
            Host::Name(name) => self.resolver.resolve(name, has_proxy).await?,
            Host::Address(address) => vec![IpAddr::V4(*address)],
        };
        let allows = |address| self.policy.allows(host, address, port);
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
