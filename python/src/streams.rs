//! What is read or written a piece at a time: files, listings, logs, ports and stdin.

use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use staybox::{FileWriter, PortStream, Stdin};
use tokio::io::{AsyncWriteExt, WriteHalf};

use crate::convert::{Outcome, Seconds, within};
use crate::operation::{Operation, Value, value};
use crate::slot::Slot;

#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Source(Slot<BoxStream<'static, Outcome<Value>>>);

impl Source {
    /// `next` gives an item and its `reader` back, or `None` at the end.
    pub fn new<R, T, F>(reader: R, next: impl FnMut(R) -> F + Send + 'static) -> Self
    where
        R: Send + 'static,
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = Outcome<Option<(T, R)>>> + Send + 'static,
    {
        Self(Slot::new(stream::try_unfold(reader, next).map_ok(value).fuse().boxed()))
    }
}

#[pymethods]
impl Source {
    /// The next item, or `None` at the end. A timeout loses nothing.
    fn next(&self, timeout: Option<Seconds>) -> PyResult<Operation> {
        let next = self.0.with(|mut items| async move {
            Ok(items.try_next().await?.unwrap_or_else(|| value(None::<bool>)))
        })?;
        Operation::start_with_value(within(timeout, next))
    }

    fn close(&self) -> PyResult<Operation> {
        self.0.close()
    }
}

pub(crate) enum Writer {
    Stdin(Stdin),
    File(FileWriter),
    Port(WriteHalf<PortStream>),
}

#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Sink(Slot<Writer>);

impl Sink {
    pub fn new(writer: Writer) -> Self {
        Self(Slot::new(writer))
    }
}

#[pymethods]
impl Sink {
    fn write(&self, data: PyBackedBytes) -> PyResult<Operation> {
        let bytes = data.to_vec();
        Operation::start(self.0.with(|mut writer| async move {
            match &mut *writer {
                Writer::Stdin(stdin) => stdin.write(bytes).await?,
                Writer::File(file) => file.write(bytes).await?,
                Writer::Port(port) => port.write_all(&bytes).await?,
            }
            Ok(())
        })?)
    }

    /// Ends it in order, after the writes that came before.
    fn finish(&self) -> PyResult<Operation> {
        Operation::start(self.0.with(|writer| async move {
            match writer.take() {
                Writer::Stdin(stdin) => stdin.close(),
                Writer::File(file) => file.commit().await?,
                Writer::Port(mut port) => port.shutdown().await?,
            }
            Ok(())
        })?)
    }

    fn close(&self) -> PyResult<Operation> {
        self.0.close()
    }
}
