//! Values and errors, between the library and Python.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use serde::Serialize;
use serde_json::Value;
use staybox::FileKind;

pub(crate) type Outcome<T> = Result<T, Failure>;

#[derive(Clone)]
pub(crate) enum Failure {
    Library(staybox::Error),
    Broken(String),
    Closed,
    Inherited,
    WaitTimeout,
    BadSeconds(f64),
    Panicked,
}

impl From<staybox::Error> for Failure {
    fn from(error: staybox::Error) -> Self {
        Self::Library(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// Each becomes the class in `staybox._errors` that is named after its kind.
impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let plain = |kind: &str, message: &str| (kind.to_owned(), message.to_owned(), None);
        let parts = match &failure {
            Failure::Library(error) => {
                (format!("{:?}", error.kind()), format!("{error:#}"), error.hint())
            }
            Failure::Broken(reason) => plain("Lost", &format!("the connection broke: {reason}")),
            Failure::Closed => plain("Closed", "the stream is closed"),
            Failure::Inherited => {
                plain("Closed", "this belongs to the process that this one was forked from")
            }
            Failure::WaitTimeout => plain("WaitTimeout", "the wait timed out"),
            Failure::BadSeconds(given) => {
                plain("InvalidInput", &format!("{given} is not a number of seconds"))
            }
            Failure::Panicked => plain("Panicked", "staybox met a bug; the details are on stderr"),
        };
        Python::attach(|py| {
            let made = py.import("staybox._errors").and_then(|it| it.call_method1("make", parts));
            made.map_or_else(|error| error, Self::from_value)
        })
    }
}

/// A number of seconds. Infinity is the longest duration.
#[derive(Clone, Copy)]
pub(crate) struct Seconds(pub Duration);

impl Seconds {
    pub fn finite(self) -> Option<Duration> {
        (self.0 != Duration::MAX).then_some(self.0)
    }
}

impl FromPyObject<'_, '_> for Seconds {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.extract()? {
            given @ 0.0.. => Ok(Self(Duration::try_from_secs_f64(given).unwrap_or(Duration::MAX))),
            given => Err(Failure::BadSeconds(given).into()),
        }
    }
}

/// Gives up waiting for `work` after `limit`, if there is one.
pub(crate) async fn within<T>(
    limit: Option<Seconds>,
    work: impl Future<Output = Outcome<T>>,
) -> Outcome<T> {
    match limit.and_then(Seconds::finite) {
        Some(limit) => tokio::time::timeout(limit, work).await.unwrap_or(Err(Failure::WaitTimeout)),
        None => work.await,
    }
}

/// One of the library's reports, in the shape that `--json` gives it.
pub(crate) struct Json(Value);

pub(crate) fn json(report: impl Serialize) -> Json {
    Json(serde_json::to_value(report).expect("reports have only text keys"))
}

impl<'py> IntoPyObject<'py> for Json {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self.0 {
            Value::Null => Ok(py.None().into_bound(py)),
            Value::Bool(truth) => truth.into_bound_py_any(py),
            Value::String(text) => text.into_bound_py_any(py),
            Value::Number(number) => match number.as_i128() {
                Some(whole) => whole.into_bound_py_any(py),
                None => number.as_f64().into_bound_py_any(py),
            },
            Value::Array(items) => Ok(PyList::new(py, items.into_iter().map(Json))?.into_any()),
            Value::Object(fields) => {
                let dict = PyDict::new(py);
                fields.into_iter().try_for_each(|(key, it)| dict.set_item(key, Json(it)))?;
                Ok(dict.into_any())
            }
        }
    }
}

#[derive(IntoPyObject)]
pub(crate) struct Output {
    exit_code: i32,
    signal: Option<i32>,
    timed_out: bool,
    out_of_memory: bool,
    stdout: String,
    stderr: String,
    stdout_bytes: Vec<u8>,
    stderr_bytes: Vec<u8>,
    stdout_dropped: u64,
    stderr_dropped: u64,
    cwd: Option<std::ffi::OsString>,
    blocked: Json,
}

impl From<staybox::Output> for Output {
    fn from(output: staybox::Output) -> Self {
        Self {
            exit_code: output.exit.code,
            signal: output.exit.signal,
            timed_out: output.exit.timed_out,
            out_of_memory: output.exit.out_of_memory,
            stdout: output.stdout_text().into_owned(),
            stderr: output.stderr_text().into_owned(),
            stdout_bytes: output.stdout,
            stderr_bytes: output.stderr,
            stdout_dropped: output.stdout_dropped,
            stderr_dropped: output.stderr_dropped,
            cwd: output.directory.map(Into::into),
            blocked: json(output.blocked),
        }
    }
}

#[derive(IntoPyObject)]
pub(crate) struct Metadata {
    kind: &'static str,
    size: u64,
    mode: u32,
    uid: u32,
    gid: u32,
    modified: f64,
    link_target: Option<std::ffi::OsString>,
}

impl From<staybox::Metadata> for Metadata {
    fn from(metadata: staybox::Metadata) -> Self {
        let staybox::Metadata { size, mode, uid, gid, .. } = metadata;
        let kind = match metadata.kind {
            FileKind::File => "file",
            FileKind::Directory => "directory",
            FileKind::Symlink => "symlink",
            _ => "special",
        };
        let modified = match metadata.modified.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_secs_f64(),
            Err(before) => -before.duration().as_secs_f64(),
        };
        let link_target = metadata.link_target.map(Into::into);
        Self { kind, size, mode, uid, gid, modified, link_target }
    }
}
