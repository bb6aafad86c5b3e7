//! The network of a sandbox that has no network device.
//!
//! This crate is an implementation detail of `staybox`: its interface may change in any release.
//!
//! It runs on the host. The sandbox's lookups are answered with made-up addresses, so when a
//! connection arrives, its destination tells which name was meant. The [`Policy`] judges that name
//! and the addresses that it really has, and only then does the host connect.
//!
//! [`Gateway`] does all that for any source of queries and byte streams. `Capture` is the source
//! for a network namespace of our own, and `spawn` joins the two. A capture confines nothing: the
//! missing device does, so a sandbox that got round its capture would only lose its network.

#[cfg(target_os = "linux")]
mod capture;
mod dial;
mod dns;
mod error;
mod gateway;
mod host;
mod names;
mod policy;
mod proxy;
mod public;
mod relay;
mod resolver;
#[cfg(target_os = "linux")]
mod serve;

#[cfg(target_os = "linux")]
pub use capture::{Capture, RESOLV_CONF};
pub use error::Error;
pub use gateway::Gateway;
pub use host::HostName;
pub use policy::{Hosts, Policy, Rule};
#[cfg(target_os = "linux")]
pub use serve::spawn;
