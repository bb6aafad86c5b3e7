//! An open sandbox: its files, ports and jobs.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tokio::io::AsyncReadExt;

use crate::convert::{Metadata, Outcome, json};
use crate::job::Job;
use crate::operation::Operation;
use crate::runtime::Local;
use crate::slot::Slot;
use crate::streams::{Sink, Source, Writer};

const PORT_CHUNK: usize = 64 << 10;

#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Sandbox {
    handle: Local<staybox::Sandbox>,
    #[pyo3(get)]
    persistent: bool,
}

impl Sandbox {
    pub fn new(sandbox: staybox::Sandbox) -> Self {
        Self { persistent: sandbox.is_persistent(), handle: Local::new(sandbox) }
    }

    pub fn get(&self) -> Outcome<&staybox::Sandbox> {
        self.handle.get()
    }

    fn call<T, F>(&self, call: impl FnOnce(staybox::Sandbox) -> F) -> PyResult<Operation>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = staybox::Result<T>> + Send + 'static,
    {
        let call = call(self.get()?.clone());
        Operation::start(async { Ok(call.await?) })
    }
}

#[pymethods]
impl Sandbox {
    #[getter]
    fn inherited(&self) -> bool {
        self.handle.is_inherited()
    }

    #[getter]
    fn name(&self) -> PyResult<String> {
        Ok(self.get()?.name())
    }

    #[getter]
    fn id(&self) -> Option<String> {
        self.get().ok()?.id()
    }

    fn as_user(&self, user: &str) -> PyResult<Self> {
        Ok(Self::new(self.get()?.as_user(user)))
    }

    fn status(&self) -> PyResult<Operation> {
        self.call(|sandbox| async move { sandbox.status().await.map(json) })
    }

    fn network(&self) -> PyResult<Operation> {
        self.call(|sandbox| async move { sandbox.network().await.map(json) })
    }

    fn close(&self) -> PyResult<Operation> {
        self.call(|sandbox| async move { sandbox.close().await })
    }

    fn remove(&self) -> PyResult<Operation> {
        self.call(|sandbox| async move { sandbox.remove().await })
    }

    fn read_file(&self, path: PathBuf) -> PyResult<Operation> {
        self.call(|sandbox| async move { sandbox.read_file(path).await })
    }

    fn open_file(&self, path: PathBuf, offset: u64, length: Option<u64>) -> PyResult<Operation> {
        let end = offset.saturating_add(length.unwrap_or(u64::MAX));
        self.call(|sandbox| async move {
            let reader = sandbox.open_file(path, offset..end).await?;
            Ok(Source::new(reader, |mut reader| async {
                Ok(reader.chunk().await?.map(|bytes| (bytes, reader)))
            }))
        })
    }

    fn write_file(
        &self,
        path: PathBuf,
        data: PyBackedBytes,
        mode: Option<u32>,
    ) -> PyResult<Operation> {
        let bytes = data.to_vec();
        self.call(|sandbox| async move {
            match mode {
                Some(mode) => sandbox.write_file_with_mode(path, bytes, mode).await,
                None => sandbox.write_file(path, bytes).await,
            }
        })
    }

    fn create_file(&self, path: PathBuf) -> PyResult<Operation> {
        self.call(|it| async move { Ok(Sink::new(Writer::File(it.create_file(path).await?))) })
    }

    fn stat(&self, path: PathBuf, follow: bool) -> PyResult<Operation> {
        self.call(|it| async move {
            if follow { it.stat(path).await } else { it.stat_link(path).await }.map(Metadata::from)
        })
    }

    fn list_directory(&self, path: PathBuf) -> PyResult<Operation> {
        self.call(|sandbox| async move {
            let entries = sandbox.list_directory(path).await?.collect().await?.into_iter();
            Ok(entries.map(|it| (it.name, Metadata::from(it.metadata))).collect::<Vec<_>>())
        })
    }

    fn remove_file(&self, path: PathBuf) -> PyResult<Operation> {
        self.call(|sandbox| async move { sandbox.remove_file(path).await })
    }

    fn remove_tree(&self, path: PathBuf) -> PyResult<Operation> {
        self.call(|sandbox| async move { sandbox.remove_tree(path).await })
    }

    fn copy(
        &self,
        inward: bool,
        source: PathBuf,
        destination: PathBuf,
        follow: bool,
    ) -> PyResult<Operation> {
        self.call(|sandbox| async move {
            let copy = if inward { staybox::Sandbox::copy_in } else { staybox::Sandbox::copy_out };
            let copied = copy(&sandbox, source, destination).follow_link(follow).run().await?;
            Ok((copied.files, copied.bytes, copied.skipped))
        })
    }

    fn connect(&self, port: u16) -> PyResult<Operation> {
        self.call(|sandbox| async move {
            let (reader, writer) = tokio::io::split(sandbox.connect(port).await?);
            let source = Source::new(reader, |mut reader| async {
                let mut bytes = Vec::with_capacity(PORT_CHUNK);
                Ok((reader.read_buf(&mut bytes).await? > 0).then_some((bytes, reader)))
            });
            Ok((source, Sink::new(Writer::Port(writer))))
        })
    }

    fn forward(&self, local_port: u16, port: u16) -> PyResult<Operation> {
        self.call(|sandbox| async move {
            let forwarder = sandbox.forward(local_port, port).await?;
            let address = forwarder.local_addr();
            let address = (address.ip().to_string(), address.port());
            Ok(Forwarder { address, listening: Slot::new(forwarder) })
        })
    }

    fn jobs(&self) -> PyResult<Operation> {
        self.call(|sandbox| async move { sandbox.jobs().await.map(json) })
    }

    fn job(&self, id: u64) -> PyResult<Job> {
        Ok(Job::new(self.get()?.job(id)))
    }
}

#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Forwarder {
    #[pyo3(get)]
    address: (String, u16),
    listening: Slot<staybox::Forwarder>,
}

#[pymethods]
impl Forwarder {
    fn close(&self) -> PyResult<Operation> {
        self.listening.close()
    }
}
