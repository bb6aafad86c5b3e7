//! The link: a socket on the host, whose listening end the guest holds.

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::time::Duration;

use staybox_protocol::layout::{HANDOFF_NAME, HOST_MOUNT};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::sys::{descriptors, socket};

const HANDOFF_DEADLINE: Duration = Duration::from_secs(10);

/// The task that accepts on the link, if there is one.
#[derive(Default)]
pub struct Link(Cell<Option<JoinHandle<()>>>);

impl Link {
    /// Fetches a listening socket from the host, and accepts on it in place of any earlier one.
    pub async fn fetch(
        &self,
        accept: impl FnOnce(UnixListener) -> JoinHandle<()>,
    ) -> io::Result<()> {
        let handoff = async {
            let mut host = UnixStream::connect(Path::new(HOST_MOUNT).join(HANDOFF_NAME)).await?;
            let receive = || descriptors::receive(&host, &mut [0]);
            let (_, mut received) = host.async_io(Interest::READABLE, receive).await?;
            let listener = received.pop().ok_or_else(|| io::Error::other("no socket came"))?;
            let task = accept(socket::register(listener.into())?);
            if let Some(earlier) = self.0.replace(Some(task)) {
                earlier.abort();
            }
            host.write_all(&[1]).await
        };
        timeout(HANDOFF_DEADLINE, handoff).await?
    }
}
