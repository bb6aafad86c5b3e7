//! A value that calls from any thread take turns with, until it is closed.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use pyo3::PyResult;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use crate::convert::{Failure, Outcome};
use crate::operation::Operation;
use crate::runtime::Local;

pub(crate) struct Slot<T>(Local<(Contents<T>, watch::Sender<bool>)>);

type Contents<T> = Arc<Mutex<Option<T>>>;

/// The value, for one call's turn.
pub(crate) struct Turn<T>(OwnedMutexGuard<Option<T>>);

impl<T: Send + 'static> Slot<T> {
    pub fn new(value: T) -> Self {
        Self(Local::new((Arc::new(Mutex::new(Some(value))), watch::Sender::new(false))))
    }

    /// Runs `work` in its turn. Closing the slot ends it.
    pub fn with<R, F: Future<Output = Outcome<R>> + Send, W: FnOnce(Turn<T>) -> F + Send>(
        &self,
        work: W,
    ) -> Outcome<impl Future<Output = Outcome<R>> + Send + use<T, R, F, W>> {
        let (value, closed) = self.0.get()?.clone();
        let mut closed = closed.subscribe();
        let in_turn = async move {
            let guard = value.lock_owned().await;
            if guard.is_none() { Err(Failure::Closed) } else { work(Turn(guard)).await }
        };
        let until_closed = async move {
            // The slot may also just be dropped, which is no reason to stop.
            if closed.wait_for(|closed| *closed).await.is_err() {
                std::future::pending().await
            }
        };
        Ok(async move {
            tokio::select! {
                biased;
                () = until_closed => Err(Failure::Closed),
                outcome = in_turn => outcome,
            }
        })
    }

    /// Drops the value. In a forked child there is nothing to do.
    pub fn close(&self) -> PyResult<Operation> {
        let shared = self.0.get().ok().cloned();
        Operation::start(async move {
            if let Some((value, closed)) = shared {
                closed.send_replace(true);
                value.lock().await.take();
            }
            Ok(None::<bool>)
        })
    }
}

impl<T> Turn<T> {
    /// Leaves the slot closed.
    pub fn take(mut self) -> T {
        self.0.take().expect("a turn is given only for a full slot")
    }
}

impl<T> Deref for Turn<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("a turn is given only for a full slot")
    }
}

impl<T> DerefMut for Turn<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("a turn is given only for a full slot")
    }
}
