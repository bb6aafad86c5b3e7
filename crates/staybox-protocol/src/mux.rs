//! Many streams on one connection.
//!
//! The reader never waits for a stream's user, and everything that it queues is bounded, so the
//! same code serves a guest under load and a host that faces a hostile guest.

use std::future::Future;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::mpsc;

use crate::connection::{Connection, MAX_STREAMS, Queued, Routes};
use crate::frame::{Frame, MAX_PAYLOAD, WireError, read_frame, write_frames};
use crate::message::{Request, decode, encode};
use crate::stream::{Stream, new_stream};

type Opened = (Result<Request, WireError>, Stream);

impl Connection {
    /// Adds a stream, unless the connection has ended: then the stream is born closed.
    fn add_stream(self: &Arc<Self>, routes: &mut Routes, id: u32) -> Stream {
        let (route, stream) = new_stream(id, self.clone());
        routes.last_id = id;
        if self.error().is_none() {
            routes.open.insert(id, route);
        }
        stream
    }

    /// `opened` is where a guest's new streams go; a host has none.
    fn dispatch(
        self: &Arc<Self>,
        frame: Frame,
        opened: Option<&mpsc::UnboundedSender<Opened>>,
    ) -> Result<(), WireError> {
        self.frames_heard.fetch_add(1, SeqCst);
        self.note_traffic(&frame);
        match (frame.kind, opened) {
            (Frame::FILLER, None) => self.enqueue(Frame::empty(0, Frame::FILLER), None),
            (Frame::FILLER, Some(_)) => {}
            (Frame::PING, Some(_)) if self.ignores_pings.load(SeqCst) => {}
            (Frame::PING, Some(_)) => self.enqueue(Frame::empty(0, Frame::PONG), None),
            (Frame::PONG, None) if *self.pongs.borrow() < self.pings.load(SeqCst) => {
                self.pongs.send_modify(|pongs| *pongs += 1);
            }
            (Frame::OPEN, Some(opened)) => {
                let mut routes = self.routes();
                if frame.stream <= routes.last_id || routes.open.len() >= 2 * MAX_STREAMS {
                    return Err(WireError::Violation("a stream cannot be opened"));
                }
                let stream = self.add_stream(&mut routes, frame.stream);
                drop(routes);
                let _ = opened.send((decode(&frame.payload), stream));
            }
            (Frame::DATA | Frame::STDERR | Frame::EOF | Frame::CREDIT | Frame::CLOSE, _)
            | (Frame::CONTROL, Some(_))
            | (Frame::REPLY, None) => {
                let mut routes = self.routes();
                if !(1..=routes.last_id).contains(&frame.stream) {
                    return Err(WireError::Violation("a frame names an unknown stream"));
                }
                if frame.kind == Frame::CLOSE {
                    routes.open.remove(&frame.stream);
                } else if let Some(route) = routes.open.get(&frame.stream) {
                    route.deliver(frame)?;
                }
            }
            _ => return Err(WireError::Violation("an unexpected kind of frame")),
        }
        Ok(())
    }
}

/// Ends the connection however its driver goes, even with the runtime that ran it.
struct EndOnDrop(Arc<Connection>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end(WireError::Closed);
    }
}

async fn drive(
    connection: EndOnDrop,
    mut queue: mpsc::Receiver<Queued>,
    opened: Option<mpsc::UnboundedSender<Opened>>,
    reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
) {
    let shared = &connection.0;
    let read = async {
        let mut reader = BufReader::with_capacity(4096, reader);
        loop {
            let frame = read_frame(&mut reader).await;
            if let Err(error) = frame.and_then(|frame| shared.dispatch(frame, opened.as_ref())) {
                return error;
            }
        }
    };
    let write = async {
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, 32).await > 0
            && write_frames(&mut writer, batch.iter().map(|(frame, _)| frame)).await.is_ok()
        {
            batch.clear();
        }
        // What the peer sent before it went is still to be read; the reader then ends it all.
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = shared.wait_for_end() => {}
        () = write => {}
        error = read => shared.end(error),
    }
}

/// The host's end of a greeted connection, and the future that drives it.
pub fn host_end(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> (Opener, impl Future<Output = ()>) {
    let (shared, queue) = Connection::new();
    (Opener(shared.clone()), drive(EndOnDrop(shared), queue, None, reader, writer))
}

/// The guest's end of a greeted connection, and the future that drives it.
pub fn guest_end(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> (Acceptor, impl Future<Output = ()>) {
    let (shared, queue) = Connection::new();
    let (opened, accepted) = mpsc::unbounded_channel();
    (
        Acceptor(accepted, shared.clone()),
        drive(EndOnDrop(shared), queue, Some(opened), reader, writer),
    )
}

/// Opens streams.
#[derive(Clone)]
pub struct Opener(Arc<Connection>);

impl Opener {
    /// Opens a stream, or says which limit the request is over.
    pub fn open(&self, request: &Request) -> Result<Stream, &'static str> {
        let payload = encode(request);
        if payload.len() > MAX_PAYLOAD {
            return Err("a command, with its arguments and environment, is limited to 8 MiB");
        }
        // The order lock keeps ids rising on the wire.
        let _order = self.0.send_order();
        let mut routes = self.0.routes();
        let id = routes.last_id.checked_add(1).filter(|_| routes.open.len() < MAX_STREAMS);
        let id = id.ok_or("one handle is limited to 4,096 calls at a time")?;
        let stream = self.0.add_stream(&mut routes, id);
        drop(routes);
        self.0.enqueue(Frame { stream: id, kind: Frame::OPEN, payload }, None);
        Ok(stream)
    }

    /// Sends a ping now. The future is ready once the guest has answered it.
    pub fn ping(&self) -> impl Future<Output = Result<(), WireError>> + '_ {
        let awaited = self.0.pings.fetch_add(1, SeqCst) + 1;
        self.0.enqueue(Frame::empty(0, Frame::PING), None);
        let mut pongs = self.0.pongs.subscribe();
        async move {
            tokio::select! {
                biased;
                error = self.ended() => Err(error),
                _ = pongs.wait_for(|&pongs| pongs >= awaited) => Ok(()),
            }
        }
    }

    /// How many frames the guest has sent.
    pub fn frames_heard(&self) -> u64 {
        self.0.frames_heard.load(SeqCst)
    }

    /// How many streams are open, and how many ever were.
    pub fn streams(&self) -> (usize, u32) {
        let routes = self.0.routes();
        (routes.open.len(), routes.last_id)
    }

    /// Fails every open stream as [`WireError::Silent`], and keeps the connection.
    pub fn abandon_streams(&self) {
        let mut routes = self.0.routes();
        routes.abandoned = routes.last_id;
        let open: Vec<_> = routes.open.keys().copied().collect();
        drop(routes);
        open.into_iter().for_each(|id| self.0.close_stream(id));
    }

    /// Ends the connection and all of its streams.
    pub fn end(&self, reason: WireError) {
        self.0.end(reason);
    }

    /// Waits for the connection to end, and says why it did.
    pub async fn ended(&self) -> WireError {
        self.0.wait_for_end().await;
        self.0.error().unwrap_or(WireError::Closed)
    }
}

/// Accepts streams.
pub struct Acceptor(mpsc::UnboundedReceiver<Opened>, Arc<Connection>);

impl Acceptor {
    /// The next stream, or `None` once the connection has ended. A request that cannot be
    /// decoded is from a newer protocol. Cancel safe.
    pub async fn next(&mut self) -> Option<(Result<Request, WireError>, Stream)> {
        self.0.recv().await
    }

    /// Answers no more pings. A host takes an answer to mean that its next request will be served.
    pub fn ignore_pings(&self) {
        self.1.ignores_pings.store(true, SeqCst);
    }

    /// A way to find out whether the host is still there.
    pub fn prober(&self) -> Prober {
        Prober(self.1.clone())
    }
}

/// What a guest needs to tell a host that has died from one that is only suspended.
pub struct Prober(Arc<Connection>);

impl Prober {
    /// Ready if a frame, other than a filler, has gone either way since it last was.
    pub async fn traffic(&self) {
        self.0.traffic.notified().await;
    }

    /// How many frames the host has sent.
    pub fn frames_heard(&self) -> u64 {
        self.0.frames_heard.load(SeqCst)
    }

    /// Sends a filler. It waits for as long as the transport takes no more.
    pub async fn fill(&self, bytes: usize) {
        if let Ok(slot) = self.0.queue_slot().await {
            let filler = Frame { stream: 0, kind: Frame::FILLER, payload: vec![0; bytes] };
            self.0.enqueue(filler, Some(slot));
        }
    }

    /// Ends the connection and all of its streams.
    pub fn give_up(&self) {
        self.0.end(WireError::Silent);
    }
}
