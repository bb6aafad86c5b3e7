//! Many streams on one connection.
//!
//! The reader never waits for a stream's user, and everything that it queues is bounded, so the
//! same code serves a guest under load and a host that faces a hostile guest.

use std::collections::BTreeMap;
use std::future::Future;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, watch};

use crate::frame::write_frames;
use crate::message::{decode, encode};
use crate::stream::{Route, new_stream};
use crate::{Closed, Frame, MAX_PAYLOAD, Request, Stream, WireError, read_frame};

/// The most streams that one connection has open at a time.
pub const MAX_STREAMS: usize = 4096;
/// Data frames that wait for the writer. Few, so that a new stream never queues behind much.
const QUEUED_DATA_FRAMES: usize = 4;
/// Frames of any kind that wait for the writer. More means that the peer has stopped reading.
const QUEUED_FRAMES: usize = 16 * MAX_STREAMS;

type Queued = (Frame, Option<OwnedSemaphorePermit>);
type Opened = (Result<Request, WireError>, Stream);

#[derive(Default)]
struct Routes {
    open: BTreeMap<u32, Route>,
    /// Ids only rise, which tells a late frame for a closed stream from an invented one.
    last_id: u32,
}

pub(crate) struct Shared {
    routes: Mutex<Routes>,
    outgoing: mpsc::Sender<Queued>,
    data_slots: Arc<Semaphore>,
    send_order: Mutex<()>,
    pongs: watch::Sender<u64>,
    pings: AtomicU64,
    ignores_pings: AtomicBool,
    frames_heard: AtomicU64,
    /// Told of each frame in either direction, fillers apart.
    traffic: Notify,
    ended: watch::Sender<Option<WireError>>,
}

impl Shared {
    fn new() -> (Arc<Self>, mpsc::Receiver<Queued>) {
        let (outgoing, queue) = mpsc::channel(QUEUED_FRAMES);
        let shared = Self {
            routes: Mutex::default(),
            outgoing,
            data_slots: Arc::new(Semaphore::new(QUEUED_DATA_FRAMES)),
            send_order: Mutex::new(()),
            pongs: watch::Sender::new(0),
            pings: 0.into(),
            ignores_pings: false.into(),
            frames_heard: 0.into(),
            traffic: Notify::new(),
            ended: watch::Sender::new(None),
        };
        (Arc::new(shared), queue)
    }

    fn routes(&self) -> MutexGuard<'_, Routes> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn send_order(&self) -> MutexGuard<'_, ()> {
        self.send_order.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn queue_slot(&self) -> Result<OwnedSemaphorePermit, Closed> {
        self.data_slots.clone().acquire_owned().await.map_err(|_| Closed)
    }

    fn note_traffic(&self, frame: &Frame) {
        if frame.kind != Frame::FILLER {
            self.traffic.notify_one();
        }
    }

    pub(crate) fn enqueue(&self, frame: Frame, slot: Option<OwnedSemaphorePermit>) {
        self.note_traffic(&frame);
        if let Err(mpsc::error::TrySendError::Full(_)) = self.outgoing.try_send((frame, slot)) {
            self.end(WireError::Violation("the other side has stopped reading"));
        }
    }

    pub(crate) fn close_stream(&self, id: u32) {
        let route = self.routes().open.remove(&id);
        if route.is_some() {
            self.enqueue(Frame::empty(id, Frame::CLOSE), None);
        }
    }

    pub(crate) fn error(&self) -> Option<WireError> {
        self.ended.borrow().clone()
    }

    /// Ends the connection and every stream. The first reason stands.
    pub(crate) fn end(&self, reason: WireError) {
        self.ended.send_modify(|ended| *ended = ended.take().or(Some(reason)));
        self.data_slots.close();
        self.routes().open.clear();
    }

    async fn wait_for_end(&self) {
        // `self` holds the sender, so this cannot fail.
        let _ = self.ended.subscribe().wait_for(Option::is_some).await;
    }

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
struct EndOnDrop(Arc<Shared>);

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
    let (shared, queue) = Shared::new();
    (Opener(shared.clone()), drive(EndOnDrop(shared), queue, None, reader, writer))
}

/// The guest's end of a greeted connection, and the future that drives it.
pub fn guest_end(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> (Acceptor, impl Future<Output = ()>) {
    let (shared, queue) = Shared::new();
    let (opened, accepted) = mpsc::unbounded_channel();
    (
        Acceptor(accepted, shared.clone()),
        drive(EndOnDrop(shared), queue, Some(opened), reader, writer),
    )
}

/// Opens streams.
#[derive(Clone)]
pub struct Opener(Arc<Shared>);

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
pub struct Acceptor(mpsc::UnboundedReceiver<Opened>, Arc<Shared>);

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
pub struct Prober(Arc<Shared>);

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
