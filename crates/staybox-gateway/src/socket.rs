//! The two ends of a connection. One that is dropped before its end of data is reset, so that its
//! peer does not take a part for the whole.

use std::io::{self, Cursor};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use staybox_protocol::{CHUNK, Channel, Closed, Inbox, Item, Sender, Stream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// The sandbox's end.
pub type Client = Box<dyn Duplex>;

/// The client, with what has been read from it put back.
pub fn rewind(read: Vec<u8>, client: Client) -> Client {
    let (reader, writer) = tokio::io::split(client);
    Box::new(tokio::io::join(Cursor::new(read).chain(reader), writer))
}

pub struct Socket {
    pub stream: TcpStream,
    has_ended: bool,
    /// Its place among the connections that a sandbox may have.
    _place: Option<OwnedSemaphorePermit>,
}

impl Socket {
    pub fn new(stream: TcpStream, place: Option<OwnedSemaphorePermit>) -> Self {
        Self { stream, has_ended: false, _place: place }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.has_ended {
            let _ = self.stream.set_zero_linger();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        to: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, to)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        from: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, from)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        from: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, from)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.has_ended = true;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

type Sending = Pin<Box<dyn Future<Output = Result<(), Closed>> + Send>>;

/// A connection that the guest relays. What is written must be flushed.
pub struct Relayed {
    sender: Sender,
    inbox: Inbox,
    unread: Cursor<Vec<u8>>,
    has_heard_end: bool,
    has_ended: bool,
    sending: Option<Sending>,
    _place: OwnedSemaphorePermit,
}

impl Relayed {
    pub fn new(Stream { sender, inbox, .. }: Stream, place: OwnedSemaphorePermit) -> Self {
        let (unread, sending) = Default::default();
        Self {
            sender,
            inbox,
            unread,
            has_heard_end: false,
            has_ended: false,
            sending,
            _place: place,
        }
    }
}

impl AsyncRead for Relayed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        to: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        while self.unread.position() == self.unread.get_ref().len() as u64 && !self.has_heard_end {
            self.unread = Cursor::default();
            let item = ready!(pin!(self.inbox.next()).poll(cx));
            match item {
                Some(Item::Data(_, bytes)) => self.unread = Cursor::new(bytes),
                Some(Item::Eof) => self.has_heard_end = true,
                _ => return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            }
        }
        Pin::new(&mut self.unread).poll_read(cx, to)
    }
}

impl AsyncWrite for Relayed {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        from: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let (sender, bytes) = (self.sender.clone(), from[..from.len().min(CHUNK)].to_vec());
        let length = bytes.len();
        self.sending = Some(Box::pin(async move { sender.data(Channel::Main, bytes).await }));
        Poll::Ready(Ok(length))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let Some(sending) = &mut self.sending else { return Poll::Ready(Ok(())) };
        let sent = ready!(sending.as_mut().poll(cx));
        self.sending = None;
        Poll::Ready(sent.map_err(|Closed| io::ErrorKind::BrokenPipe.into()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if !self.has_ended {
            ready!(self.as_mut().poll_flush(cx))?;
            let sender = self.sender.clone();
            self.sending = Some(Box::pin(async move { sender.eof().await }));
            self.has_ended = true;
        }
        self.poll_flush(cx)
    }
}
