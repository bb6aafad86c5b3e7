//! What a client and the monitor share, and the client's side of it. Every call blocks, for a
//! bounded time.

mod config;
pub(crate) mod control;
pub(crate) mod directory;
pub(crate) mod failure;
pub(crate) mod gateway;
pub(crate) mod ids;
pub(crate) mod launch;
pub(crate) mod run;
pub(crate) mod stored;
mod vault;
pub(crate) mod wait;
pub(crate) mod wire;

pub use config::{Config, Limits, Mount, Network, Source, Ulimit};
pub use control::Frozen;
pub use directory::{Directory, SEEDED, State};
pub use failure::{Failure, FailureKind, Result};
pub use gateway::{Gateway, GatewayOrder, Refreshed, Served};
pub use ids::Ids;
pub use launch::{Abilities, Monitor, Ownership, Started};
pub use run::Exit;
