//! A call under way, and the bell that tells Python of its end.
//!
//! Python does the waiting itself, on the bell's descriptor. That releases the GIL, lets signals
//! through, and suits an event loop as well as it does a thread.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tokio::task::AbortHandle;

use crate::convert::{Failure, Outcome};
use crate::runtime::{self, Local, lock};

/// A result that becomes a Python object once a Python thread asks for it.
pub(crate) type Value = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

pub(crate) fn value(plain: impl for<'py> IntoPyObject<'py> + Send + 'static) -> Value {
    Box::new(move |py| plain.into_py_any(py))
}

#[derive(Default)]
struct Progress {
    outcome: Option<Outcome<Value>>,
    listener: Option<(Arc<Wire>, u64)>,
}

tokio::task_local! {
    static CURRENT: Arc<Mutex<Progress>>;
}

/// Rings for the operation that is being run, if there is one.
pub(crate) fn ring_current() {
    let _ = CURRENT.try_with(|progress| {
        if let Some((wire, token)) = &lock(progress).listener {
            wire.ring(*token);
        }
    });
}

#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Operation(Local<(Arc<Mutex<Progress>>, Option<AbortHandle>)>);

impl Operation {
    pub fn start<T>(work: impl Future<Output = Outcome<T>> + Send + 'static) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        Self::start_with_value(work.map(|outcome| outcome.map(value)))
    }

    pub fn start_with_value(
        work: impl Future<Output = Outcome<Value>> + Send + 'static,
    ) -> PyResult<Self> {
        let (runtime, work) = (runtime::handle()?, work.boxed());
        let progress = Arc::<Mutex<Progress>>::default();
        let mut task = Box::pin(CURRENT.scope(progress.clone(), async {
            let outcome = AssertUnwindSafe(work).catch_unwind().await;
            CURRENT.with(|it| lock(it).outcome = Some(outcome.unwrap_or(Err(Failure::Panicked))));
            ring_current();
        }));
        // The first step is taken here. What is ready then costs no thread switch, and settings
        // are read from the environment under the GIL, while Python cannot be changing it.
        let _entered = runtime.enter();
        let is_done = task.as_mut().now_or_never().is_some();
        let running = (!is_done).then(|| runtime.spawn(task).abort_handle());
        Ok(Self(Local::new((progress, running))))
    }

    fn progress(&self) -> Outcome<&Mutex<Progress>> {
        Ok(&self.0.get()?.0)
    }
}

#[pymethods]
impl Operation {
    #[getter]
    fn done(&self) -> PyResult<bool> {
        Ok(lock(self.progress()?).outcome.is_some())
    }

    /// From now on, its end and its notices ring `bell` with `token`.
    fn listen(&self, bell: &Bell, token: u64) -> PyResult<()> {
        lock(self.progress()?).listener = Some((bell.0.get()?.clone(), token));
        Ok(())
    }

    /// Takes the result, once it is done.
    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let outcome = lock(self.progress()?).outcome.take();
        outcome.ok_or(Failure::Closed)??(py)
    }

    /// Drops the call, and any result that was not taken. That kills a command.
    fn cancel(&self) {
        if let Ok((progress, running)) = self.0.get() {
            running.iter().for_each(AbortHandle::abort);
            let _abandoned = std::mem::take(&mut *lock(progress));
        }
    }
}

struct Wire {
    rung: Mutex<Vec<u64>>,
    writer: UnixStream,
    reader: UnixStream,
}

impl Wire {
    fn ring(&self, token: u64) {
        let mut rung = lock(&self.rung);
        // The socket holds one byte while there is something to answer, so it is never full.
        if rung.is_empty() {
            let _ = (&self.writer).write_all(&[0]);
        }
        rung.push(token);
    }
}

/// A descriptor that is readable from a ring until its answer.
#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Bell(Local<Arc<Wire>>);

#[pymethods]
impl Bell {
    #[new]
    fn new() -> io::Result<Self> {
        let (writer, reader) = UnixStream::pair()?;
        Ok(Self(Local::new(Arc::new(Wire { rung: Mutex::default(), writer, reader }))))
    }

    fn fileno(&self) -> PyResult<RawFd> {
        Ok(self.0.get()?.reader.as_raw_fd())
    }

    /// The tokens that were rung since the last answer.
    fn answer(&self) -> PyResult<Vec<u64>> {
        let wire = self.0.get()?;
        let mut rung = lock(&wire.rung);
        if !rung.is_empty() {
            (&wire.reader).read_exact(&mut [0])?;
        }
        Ok(std::mem::take(&mut rung))
    }
}
