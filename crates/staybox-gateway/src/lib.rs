//! The network of a sandbox that has no network device.
//!
//! This crate is an implementation detail of `staybox`: its interface may change in any release.
//!
//! It runs on the host. The sandbox's lookups are answered with made-up addresses, so when a
//! connection arrives, its destination tells which name was meant. The `Policy` judges that name
//! and the addresses that it really has, and only then does the host connect.
//!
//! Lookups and connections come from a `Capture` in a network namespace of our own, which `spawn`
//! serves, or from sockets that the guest lends, which a `Service` does. Neither confines anything:
//! the missing device does, so a sandbox that got round them would only lose its network.

#![cfg_attr(not(all(feature = "serve", target_os = "linux")), allow(dead_code))]

mod host;
mod log;
mod policy;
mod public;
mod rule;

pub use host::HostName;
pub use log::{Outcome, Record};
pub use policy::Policy;
pub use rule::{BadRule, Hosts, Rule, Rules, Secret};

macro_rules! where_it_serves {
    ($($item:item)*) => { $(#[cfg(all(feature = "serve", target_os = "linux"))] $item)* };
}

where_it_serves! {
    mod capture;
    mod carry;
    mod dial;
    mod dns;
    mod error;
    mod gateway;
    mod guest;
    mod http;
    mod names;
    mod opening;
    mod proxy;
    mod relay;
    mod resolver;
    mod secrets;
    mod serve;
    mod service;
    mod socket;
    mod tls;

    pub use capture::{Capture, RESOLV_CONF};
    pub use serve::spawn;
    pub use service::{Service, Way};
}
