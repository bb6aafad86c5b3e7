//! How a file request stops short.

use std::io;
use std::path::PathBuf;

use staybox_protocol::tree::TreeError;
use staybox_protocol::{Closed, Inbox, Item};

/// Why a request stopped short.
pub enum Stop {
    /// The host has gone, or has broken the protocol.
    Cancelled,
    /// It failed, on this path below the one that was asked for.
    Failed(PathBuf, io::Error),
}

/// The host's next bytes, or `None` at their end.
pub async fn next_data(inbox: &mut Inbox) -> Result<Option<Vec<u8>>, Stop> {
    tokio::task::yield_now().await;
    match inbox.next().await {
        Some(Item::Data(_, bytes)) => Ok(Some(bytes)),
        Some(Item::Eof) => Ok(None),
        Some(Item::Reply(_)) | None => Err(Stop::Cancelled),
    }
}

impl From<Closed> for Stop {
    fn from(_: Closed) -> Self {
        Self::Cancelled
    }
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        Self::Failed(PathBuf::new(), cause)
    }
}

impl From<rustix::io::Errno> for Stop {
    fn from(cause: rustix::io::Errno) -> Self {
        io::Error::from(cause).into()
    }
}

impl From<TreeError> for Stop {
    fn from(error: TreeError) -> Self {
        match error {
            TreeError::Entry(below, cause) => Self::Failed(below, cause),
            malformed => io::Error::other(malformed).into(),
        }
    }
}
