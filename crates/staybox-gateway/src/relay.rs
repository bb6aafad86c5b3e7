//! Copies a connection both ways, in memory that does not grow with what is sent.

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// Each direction has a small buffer, and borrows one of a few large ones while it is busy.
const SMALL: usize = 4 << 10;
const LARGE: usize = 256 << 10;
const LARGE_BUFFERS: usize = 32;
/// A direction that has been quiet for this long is no longer busy.
const QUIET: Duration = Duration::from_millis(100);
/// How long the last words of a peer that has stopped listening get to arrive.
const LINGER: Duration = Duration::from_secs(2);

pub struct Relay {
    large_buffers: Semaphore,
}

enum Broken {
    Reading(io::Error),
    Writing(io::Error),
}

impl Relay {
    pub fn new() -> Self {
        Self { large_buffers: Semaphore::new(LARGE_BUFFERS) }
    }

    /// Copies until both directions have ended, passing on each half-close.
    ///
    /// After an error the caller must reset both ends, so that neither takes a part for the whole.
    pub async fn join(
        &self,
        client: impl AsyncRead + AsyncWrite,
        server: impl AsyncRead + AsyncWrite,
    ) -> io::Result<()> {
        let ((from_client, to_client), (from_server, to_server)) = (split(client), split(server));
        let mut upload = pin!(self.copy(from_client, to_server));
        let mut download = pin!(self.copy(from_server, to_client));
        tokio::select! {
            first = &mut upload => finish(first, download).await,
            first = &mut download => finish(first, upload).await,
        }
    }

    async fn copy(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<(), Broken> {
        let mut buffer = Vec::with_capacity(SMALL);
        let mut loan = None;
        loop {
            buffer.clear();
            let read = match loan {
                Some(_) => timeout(QUIET, from.read_buf(&mut buffer)).await.ok(),
                None => Some(from.read_buf(&mut buffer).await),
            };
            match read.transpose().map_err(Broken::Reading)? {
                Some(0) => return to.shutdown().await.map_err(Broken::Writing),
                Some(_) => {
                    to.write_all(&buffer).await.map_err(Broken::Writing)?;
                    to.flush().await.map_err(Broken::Writing)?;
                }
                None => (buffer, loan) = (Vec::with_capacity(SMALL), None),
            }
            if loan.is_none()
                && buffer.len() >= SMALL
                && let Ok(permit) = self.large_buffers.try_acquire()
            {
                (buffer, loan) = (Vec::with_capacity(LARGE), Some(permit));
            }
        }
    }
}

async fn finish(
    first: Result<(), Broken>,
    other: impl Future<Output = Result<(), Broken>>,
) -> io::Result<()> {
    let outcome = match first {
        Ok(()) => other.await,
        Err(Broken::Reading(_)) => first,
        // A server that turns an upload down says why before it hangs up.
        Err(Broken::Writing(_)) => {
            let _ = timeout(LINGER, other).await;
            first
        }
    };
    outcome.map_err(|(Broken::Reading(error) | Broken::Writing(error))| error)
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_large_buffer_is_held_only_while_busy() {
        let relay = Relay::new();
        let ((mut client, near), (far, mut server)) = (duplex(LARGE), duplex(LARGE));
        let lent = || LARGE_BUFFERS - relay.large_buffers.available_permits();
        let talk = async {
            server.write_all(&[7; 3 * SMALL]).await.unwrap();
            client.read_exact(&mut [0; 3 * SMALL]).await.unwrap();
            assert_eq!(lent(), 1);
            sleep(2 * QUIET).await;
            assert_eq!(lent(), 0);
            drop((client, server));
        };
        tokio::join!(relay.join(near, far), talk).0.unwrap();
    }

    #[tokio::test]
    async fn data_flows_when_no_large_buffer_is_left() {
        let relay = Relay { large_buffers: Semaphore::new(0) };
        let ((mut client, near), (far, mut server)) = (duplex(LARGE), duplex(LARGE));
        let sent: Vec<u8> = (0..=250).cycle().take(10 * SMALL).collect();
        server.write_all(&sent).await.unwrap();
        server.shutdown().await.unwrap();
        client.shutdown().await.unwrap();
        relay.join(near, far).await.unwrap();
        let mut received = Vec::new();
        client.read_to_end(&mut received).await.unwrap();
        assert_eq!(received, sent);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_only_writes_cannot_wait_for_ever_on_a_server_that_left() {
        let ((mut client, near), (far, mut server)) = (duplex(8), duplex(64));
        server.write_all(b"413 Content Too Large").await.unwrap();
        drop(server);
        client.write_all(b"more").await.unwrap();
        assert!(Relay::new().join(near, far).await.is_err());
        let mut received = String::new();
        client.read_to_string(&mut received).await.unwrap();
        assert_eq!(received, "413 Cont");
    }
}
