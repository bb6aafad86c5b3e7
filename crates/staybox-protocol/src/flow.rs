//! Flow control.
//!
//! Each direction of a stream has a window: a sender spends credit on what it sends, and the
//! receiver gives it back as it consumes. So a stalled stream holds a bounded amount, and delays no
//! other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use tokio::sync::{Notify, mpsc};

use crate::frame::{Frame, WireError};
use crate::message::{Control, decode};

/// The most data in one frame. Reading this much at a time saves a copy.
pub const CHUNK: usize = 128 << 10;
pub const WINDOW: i64 = 512 << 10;
/// Charged on top of each payload, so that a flood of tiny frames is bounded too.
const FRAME_COST: i64 = 64;

pub fn cost(frame: &Frame) -> i64 {
    frame.payload.len() as i64 + FRAME_COST
}

/// The peer is done with the stream, or the connection has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the stream is closed")]
pub struct Closed;

/// What a stream's users share with the connection's reader.
pub struct Flow {
    /// How much more this side may send. One frame may overdraw it.
    pub may_send: AtomicI64,
    /// The same for the peer, as far as this side has granted it.
    pub may_receive: AtomicI64,
    pub closed: AtomicBool,
    changed: Notify,
}

impl Flow {
    pub async fn wait_until(&self, ready: impl Fn(&Self) -> bool) {
        loop {
            let changed = self.changed.notified();
            if ready(self) {
                return;
            }
            changed.await;
        }
    }
}

/// The reader's end of a stream. Dropping it closes the stream for its users.
pub struct Route {
    pub flow: Arc<Flow>,
    items: mpsc::UnboundedSender<Frame>,
    controls: mpsc::Sender<Control>,
}

impl Route {
    pub fn new(items: mpsc::UnboundedSender<Frame>, controls: mpsc::Sender<Control>) -> Self {
        let flow = Arc::new(Flow {
            may_send: WINDOW.into(),
            may_receive: WINDOW.into(),
            closed: false.into(),
            changed: Notify::new(),
        });
        Self { flow, items, controls }
    }

    pub fn deliver(&self, frame: Frame) -> Result<(), WireError> {
        match frame.kind {
            Frame::CREDIT => {
                let amount = <[u8; 4]>::try_from(frame.payload)
                    .map_err(|_| WireError::Violation("a credit is malformed"))?;
                let amount = i64::from(u32::from_le_bytes(amount));
                if self.flow.may_send.fetch_add(amount, SeqCst) + amount > WINDOW {
                    return Err(WireError::Violation("credit for what was never sent"));
                }
                self.flow.changed.notify_waiters();
            }
            // A control from a newer host is skipped, as is a flood that nobody reads.
            Frame::CONTROL => drop(decode(&frame.payload).map(|it| self.controls.try_send(it))),
            _ if frame.payload.len() > CHUNK => {
                return Err(WireError::Violation("a frame is over the size limit"));
            }
            _ => {
                if self.flow.may_receive.fetch_sub(cost(&frame), SeqCst) <= 0 {
                    return Err(WireError::Violation("more was sent than the window allows"));
                }
                // Without an inbox the peer gets no more credit, and so stops sending.
                let _ = self.items.send(frame);
            }
        }
        Ok(())
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.flow.closed.store(true, SeqCst);
        self.flow.changed.notify_waiters();
    }
}
