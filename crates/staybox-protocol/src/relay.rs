//! Joins a socket to a stream. Both ends of a forwarded port do the same.

use std::pin::pin;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::flow::Closed;
use crate::stream::{Channel, Inbox, Item, Sender};

const BUFFER: usize = 64 << 10;

/// The incoming half of a stream.
pub trait Incoming {
    /// The next item, or `None` if there will be no more.
    fn next_item(&mut self) -> impl Future<Output = Option<Item>> + Send;
}

impl Incoming for Inbox {
    async fn next_item(&mut self) -> Option<Item> {
        self.next().await
    }
}

/// Copies both ways until both have ended, passing on each half-close.
///
/// It fails if the stream is cut before its end of data. The caller should then reset the
/// socket, so that its peer does not take a part for the whole.
pub async fn relay(
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    sender: &Sender,
    incoming: &mut impl Incoming,
) -> Result<(), Closed> {
    let mut outward = pin!(async {
        let mut buffer = Vec::with_capacity(BUFFER);
        while reader.read_buf(&mut buffer).await? > 0 {
            // A peer that has stopped listening may still have an answer on its way.
            if sender.data(Channel::Main, buffer.clone()).await.is_err() {
                return Ok(());
            }
            buffer.clear();
        }
        let _ = sender.eof().await;
        std::io::Result::Ok(())
    });
    let mut inward = pin!(async {
        loop {
            match incoming.next_item().await {
                Some(Item::Data(_, bytes)) => {
                    // Likewise, a socket that takes no more may still have an answer to read.
                    if writer.write_all(&bytes).await.is_err() {
                        return Ok(());
                    }
                }
                Some(Item::Eof) => {
                    let _ = writer.shutdown().await;
                    return Ok(());
                }
                Some(Item::Reply(_)) | None => return Err(Closed),
            }
        }
    });
    tokio::select! {
        read = &mut outward => if read.is_ok() { inward.await } else { Ok(()) },
        written = &mut inward => {
            written?;
            tokio::select! {
                _ = outward => Ok(()),
                () = sender.closed() => Ok(()),
            }
        }
    }
}
