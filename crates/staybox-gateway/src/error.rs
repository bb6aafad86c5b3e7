//! Why a lookup or a connection failed.

use std::io;

/// Why a lookup or a connection failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The policy does not allow it.
    #[error("no rule allows it")]
    Refused,
    /// The name has no address.
    #[error("there is no such host")]
    NoSuchHost,
    /// It is allowed, but the resolver, the proxy, the server or the client failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}
