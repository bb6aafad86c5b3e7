//! A background job.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use staybox::{Log, Logs};

use crate::convert::{Seconds, json};
use crate::operation::Operation;
use crate::runtime::Local;
use crate::streams::Source;

#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Job {
    handle: Local<staybox::Job>,
    #[pyo3(get)]
    id: u64,
}

impl Job {
    pub fn new(job: staybox::Job) -> Self {
        Self { id: job.id(), handle: Local::new(job) }
    }

    fn call<T, F>(&self, call: impl FnOnce(staybox::Job) -> F) -> PyResult<Operation>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = staybox::Result<T>> + Send + 'static,
    {
        let call = call(self.handle.get()?.clone());
        Operation::start(async { Ok(call.await?) })
    }
}

#[pymethods]
impl Job {
    #[getter]
    fn inherited(&self) -> bool {
        self.handle.is_inherited()
    }

    fn status(&self) -> PyResult<Operation> {
        self.call(|job| async move { job.status().await.map(json) })
    }

    fn wait(&self, timeout: Option<Seconds>) -> PyResult<Operation> {
        self.call(|job| async move { job.wait(timeout.map(|it| it.0)).await.map(json) })
    }

    fn wait_for_text(
        &self,
        pattern: String,
        offset: Option<u64>,
        timeout: Option<Seconds>,
    ) -> PyResult<Operation> {
        self.call(|job| async move {
            let wait = job.wait_for_text(&pattern, offset, timeout.map(|it| it.0)).await?;
            Ok((wait.found, parts(wait.log)))
        })
    }

    fn wait_for_port(&self, port: u16, timeout: Option<Seconds>) -> PyResult<Operation> {
        self.call(|job| async move { job.wait_for_port(port, timeout.map(|it| it.0)).await })
    }

    fn kill(&self) -> PyResult<Operation> {
        self.call(|job| async move { job.kill().await.map(json) })
    }

    fn write(&self, data: PyBackedBytes) -> PyResult<Operation> {
        let bytes = data.to_vec();
        self.call(|job| async move { job.write_stdin(bytes).await })
    }

    fn close_stdin(&self) -> PyResult<Operation> {
        self.call(|job| async move { job.close_stdin().await })
    }

    fn resize(&self, rows: u16, columns: u16) -> PyResult<Operation> {
        self.call(|job| async move { job.resize(rows, columns).await })
    }

    fn logs(
        &self,
        offset: Option<u64>,
        tail: Option<u64>,
        limit: Option<u64>,
    ) -> PyResult<Operation> {
        self.call(|job| async move {
            limit.into_iter().fold(logs(&job, offset, tail), Logs::limit).read().await.map(parts)
        })
    }

    fn follow(&self, offset: Option<u64>, tail: Option<u64>) -> PyResult<Operation> {
        self.call(|job| async move {
            Ok(Source::new(logs(&job, offset, tail).follow().open().await?, |mut reader| async {
                Ok(reader.next().await?.map(|it| ((it.offset, it.bytes, it.dropped), reader)))
            }))
        })
    }
}

fn logs(job: &staybox::Job, offset: Option<u64>, tail: Option<u64>) -> Logs {
    tail.into_iter().fold(job.logs().offset(offset.unwrap_or(0)), Logs::tail)
}

fn parts(log: Log) -> (u64, Vec<u8>, u64) {
    (log.offset, log.bytes, log.dropped)
}
