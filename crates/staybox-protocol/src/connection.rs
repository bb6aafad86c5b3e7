//! What a connection's streams share: the way out, their routes in, and its end.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, watch};

use crate::flow::{Closed, Route};
use crate::frame::{Frame, WireError};

/// The most streams that one connection has open at a time.
pub const MAX_STREAMS: usize = 4096;
/// Data frames that wait for the writer. Few, so that a new stream never queues behind much.
const QUEUED_DATA_FRAMES: usize = 4;
/// Frames of any kind that wait for the writer. More means that the peer has stopped reading.
const QUEUED_FRAMES: usize = 16 * MAX_STREAMS;

pub type Queued = (Frame, Option<OwnedSemaphorePermit>);

#[derive(Default)]
pub struct Routes {
    pub open: BTreeMap<u32, Route>,
    /// Ids only rise, which tells a late frame for a closed stream from an invented one.
    pub last_id: u32,
    /// The streams up to this id were given up, on a connection that went on.
    pub abandoned: u32,
}

pub struct Connection {
    routes: Mutex<Routes>,
    outgoing: mpsc::Sender<Queued>,
    data_slots: Arc<Semaphore>,
    send_order: Mutex<()>,
    pub pongs: watch::Sender<u64>,
    pub pings: AtomicU64,
    pub ignores_pings: AtomicBool,
    pub frames_heard: AtomicU64,
    /// Told of each frame in either direction, fillers apart.
    pub traffic: Notify,
    ended: watch::Sender<Option<WireError>>,
}

impl Connection {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<Queued>) {
        let (outgoing, queue) = mpsc::channel(QUEUED_FRAMES);
        let connection = Self {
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
        (Arc::new(connection), queue)
    }

    pub fn routes(&self) -> MutexGuard<'_, Routes> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send_order(&self) -> MutexGuard<'_, ()> {
        self.send_order.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn queue_slot(&self) -> Result<OwnedSemaphorePermit, Closed> {
        self.data_slots.clone().acquire_owned().await.map_err(|_| Closed)
    }

    pub fn note_traffic(&self, frame: &Frame) {
        if frame.kind != Frame::FILLER {
            self.traffic.notify_one();
        }
    }

    pub fn enqueue(&self, frame: Frame, slot: Option<OwnedSemaphorePermit>) {
        self.note_traffic(&frame);
        if let Err(mpsc::error::TrySendError::Full(_)) = self.outgoing.try_send((frame, slot)) {
            self.end(WireError::Violation("the other side has stopped reading"));
        }
    }

    pub fn close_stream(&self, id: u32) {
        let route = self.routes().open.remove(&id);
        if route.is_some() {
            self.enqueue(Frame::empty(id, Frame::CLOSE), None);
        }
    }

    pub fn error(&self) -> Option<WireError> {
        self.ended.borrow().clone()
    }

    /// Ends the connection and every stream. The first reason stands.
    pub fn end(&self, reason: WireError) {
        self.ended.send_modify(|ended| *ended = ended.take().or(Some(reason)));
        self.data_slots.close();
        self.routes().open.clear();
    }

    pub async fn wait_for_end(&self) {
        // `self` holds the sender, so this cannot fail.
        let _ = self.ended.subscribe().wait_for(Option::is_some).await;
    }
}
