//! One request to a guest, from the host's side.

use std::sync::Arc;

use async_trait::async_trait;
use staybox_protocol::{Inbox, Item, Reply, Request, Sender, Stream, WireError};
use tokio::time::timeout;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notifier;
use crate::base::wait::DEADLINE;
use crate::transport::connection::{Connection, Lease};

/// More notices than this on one call are noise, or an attack on the caller's log.
const MAX_NOTICES: usize = 100;

/// The handle on whose behalf a call is made. The call keeps it alive.
#[async_trait]
pub(crate) trait Caller: Send + Sync {
    fn notifier(&self) -> &Notifier;

    /// Fails once the handle has been closed.
    fn ensure_open(&self) -> Result<()>;

    /// Adds to the error for a lost connection what the engine knows of the cause.
    async fn explain_loss(&self, error: Error) -> Error;
}

/// A request under way. Dropping it, and every clone of its sender, cancels the request.
pub(crate) struct Call {
    pub sender: Sender,
    /// The protocol that the guest speaks.
    pub version: u16,
    inbox: Inbox,
    notices: usize,
    _lease: Lease,
    /// Absent when the lifecycle itself asks.
    caller: Option<Arc<dyn Caller>>,
}

impl Call {
    pub fn start(
        connection: &Connection,
        request: &Request,
        caller: Option<Arc<dyn Caller>>,
    ) -> Result<Self> {
        let lease = connection.lease();
        let Stream { sender, inbox, .. } = connection.opener.open(request).map_err(|limit| {
            Error::new(ErrorKind::InvalidInput, limit)
                .with_hint("pass large data on stdin or in a file, and fewer calls at a time")
        })?;
        Ok(Self { sender, version: connection.version, inbox, notices: 0, _lease: lease, caller })
    }

    /// The next item. A failure or a lost sandbox is an error. Cancel safe.
    pub async fn next(&mut self) -> Result<Item> {
        loop {
            match self.inbox.next().await {
                Some(Item::Reply(Reply::Failed(failure))) => {
                    return Err(Error::from_guest(failure));
                }
                Some(Item::Reply(Reply::Notice(text))) => {
                    self.notices += 1;
                    if let Some(caller) =
                        self.caller.as_ref().filter(|_| self.notices <= MAX_NOTICES)
                    {
                        caller.notifier().warn(text);
                    }
                }
                Some(item) => return Ok(item),
                None => return Err(self.why_it_ended().await),
            }
        }
    }

    /// The next item, which must be a reply, and come in time.
    pub async fn reply(&mut self) -> Result<Reply> {
        match timeout(DEADLINE, self.next()).await.map_err(|_| silent())?? {
            Item::Reply(reply) => Ok(reply),
            Item::Data(..) | Item::Eof => Err(self.unexpected()),
        }
    }

    /// The error for an item that has no place in the answer.
    pub fn unexpected(&self) -> Error {
        broke_protocol(WireError::Violation("the answer does not fit the request"))
    }

    async fn why_it_ended(&self) -> Error {
        if let Some(Err(closed)) = self.caller.as_deref().map(Caller::ensure_open) {
            return closed;
        }
        match self.inbox.connection_error() {
            Some(WireError::Silent) => silent(),
            Some(WireError::Closed) => match &self.caller {
                Some(caller) => caller.explain_loss(lost()).await,
                None => lost(),
            },
            Some(violation) => broke_protocol(violation),
            None => Error::new(ErrorKind::Lost, "the sandbox ended the call early"),
        }
    }
}

pub(crate) fn silent() -> Error {
    let seconds = DEADLINE.as_secs();
    Error::new(ErrorKind::TimedOut, format!("the sandbox has not answered for {seconds} s"))
        .with_hint("it may be paused or overloaded: see `staybox status`")
}

fn lost() -> Error {
    let message =
        "the sandbox stopped, or the connection to it was lost, in the middle of the call";
    Error::new(ErrorKind::Lost, message).with_hint(
        "the call was not repeated, and may have done part of its work; the next one reopens the sandbox",
    )
}

fn broke_protocol(cause: WireError) -> Error {
    Error::new(ErrorKind::Protocol, "the sandbox broke the protocol")
        .caused_by(cause)
        .with_hint("`staybox reset --force` replaces it, and keeps its workspace")
}
