//! One request's share of a connection.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::mpsc;

use crate::connection::Connection;
use crate::flow::{CHUNK, Closed, Flow, Route, WINDOW, cost};
use crate::frame::{Frame, WireError};
use crate::message::{Control, Reply, decode, encode};

const QUEUED_CONTROLS: usize = 64;

/// Which of a stream's two flows of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Stdin, stdout, a file or a socket.
    Main,
    /// Stderr.
    Stderr,
}

/// What arrives on a stream, in order.
#[derive(Debug, PartialEq, Eq)]
pub enum Item {
    /// Bytes.
    Data(Channel, Vec<u8>),
    /// The peer has no more data.
    Eof,
    /// A message from the guest.
    Reply(Reply),
}

/// Both directions of a stream. It closes when the inbox and every sender are dropped.
pub struct Stream {
    /// The way out.
    pub sender: Sender,
    /// The way in.
    pub inbox: Inbox,
    /// The way in for [`Control`]s. Only the guest gets any.
    pub controls: Controls,
}

/// Closes the stream when its last user goes.
struct Handle {
    id: u32,
    flow: Arc<Flow>,
    connection: Arc<Connection>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.connection.close_stream(self.id);
    }
}

pub(crate) fn new_stream(id: u32, connection: Arc<Connection>) -> (Route, Stream) {
    let (items, queued_items) = mpsc::unbounded_channel();
    let (controls, queued_controls) = mpsc::channel(QUEUED_CONTROLS);
    let route = Route::new(items, controls);
    let handle = Arc::new(Handle { id, flow: route.flow.clone(), connection });
    let stream = Stream {
        sender: Sender(handle.clone()),
        inbox: Inbox { handle, items: queued_items, consumed: 0 },
        controls: Controls(queued_controls),
    };
    (route, stream)
}

/// Sends on a stream.
#[derive(Clone)]
pub struct Sender(Arc<Handle>);

impl Sender {
    /// Sends bytes, waiting for the peer to make room. If the future is dropped, up to one
    /// [`CHUNK`] is sent whole or not at all.
    pub async fn data(&self, channel: Channel, bytes: Vec<u8>) -> Result<(), Closed> {
        let kind = if channel == Channel::Main { Frame::DATA } else { Frame::STDERR };
        if (1..=CHUNK).contains(&bytes.len()) {
            return self.send(kind, bytes).await;
        }
        for chunk in bytes.chunks(CHUNK) {
            self.send(kind, chunk.to_vec()).await?;
        }
        Ok(())
    }

    /// Says that no more data follows.
    pub async fn eof(&self) -> Result<(), Closed> {
        self.send(Frame::EOF, Vec::new()).await
    }

    /// Sends a reply, behind the data so far. It must encode to no more than a [`CHUNK`].
    pub async fn reply(&self, reply: Reply) -> Result<(), Closed> {
        self.send(Frame::REPLY, encode(&reply)).await
    }

    /// Sends a control at once, whatever the window.
    pub fn control(&self, control: Control) {
        let frame = Frame { stream: self.0.id, kind: Frame::CONTROL, payload: encode(&control) };
        self.0.connection.enqueue(frame, None);
    }

    /// Closes the stream now, although others still hold parts of it.
    pub fn close(&self) {
        self.0.connection.close_stream(self.0.id);
    }

    /// Waits until the stream is closed or the connection has ended.
    pub async fn closed(&self) {
        self.0.flow.wait_until(|flow| flow.closed.load(SeqCst)).await;
    }

    async fn send(&self, kind: u8, payload: Vec<u8>) -> Result<(), Closed> {
        let Handle { id, flow, connection } = &*self.0;
        let frame = Frame { stream: *id, kind, payload };
        loop {
            flow.wait_until(|it| it.closed.load(SeqCst) || it.may_send.load(SeqCst) > 0).await;
            let slot = tokio::select! {
                biased;
                slot = connection.queue_slot() => slot?,
                () = self.closed() => return Err(Closed),
            };
            // A clone of this sender may have spent the credit in the meantime. Spending and
            // queueing under one lock keeps the frame that overdraws behind the others.
            let _order = connection.send_order();
            if flow.closed.load(SeqCst) {
                return Err(Closed);
            }
            if flow.may_send.load(SeqCst) > 0 {
                flow.may_send.fetch_sub(cost(&frame), SeqCst);
                connection.enqueue(frame, Some(slot));
                return Ok(());
            }
        }
    }
}

/// Receives on a stream.
pub struct Inbox {
    handle: Arc<Handle>,
    items: mpsc::UnboundedReceiver<Frame>,
    consumed: i64,
}

impl Inbox {
    /// The next item, or `None` once the stream is closed and read to its end. Cancel safe.
    pub async fn next(&mut self) -> Option<Item> {
        let frame = self.items.recv().await?;
        self.consumed += cost(&frame);
        if self.consumed >= WINDOW / 4 {
            let Handle { id, flow, connection } = &*self.handle;
            flow.may_receive.fetch_add(self.consumed, SeqCst);
            let payload = (std::mem::take(&mut self.consumed) as u32).to_le_bytes().to_vec();
            connection.enqueue(Frame { stream: *id, kind: Frame::CREDIT, payload }, None);
        }
        match frame.kind {
            Frame::DATA => Some(Item::Data(Channel::Main, frame.payload)),
            Frame::STDERR => Some(Item::Data(Channel::Stderr, frame.payload)),
            Frame::EOF => Some(Item::Eof),
            _ => decode(&frame.payload)
                .map(Item::Reply)
                .map_err(|error| self.handle.connection.end(error))
                .ok(),
        }
    }

    /// Why the connection ended or gave this stream up, if it has.
    pub fn connection_error(&self) -> Option<WireError> {
        let Handle { id, connection, .. } = &*self.handle;
        connection
            .error()
            .or_else(|| (*id <= connection.routes().abandoned).then_some(WireError::Silent))
    }
}

/// Receives the [`Control`]s of a stream.
pub struct Controls(mpsc::Receiver<Control>);

impl Controls {
    /// The next control, or `None` once the stream is closed. Cancel safe.
    pub async fn next(&mut self) -> Option<Control> {
        self.0.recv().await
    }
}
