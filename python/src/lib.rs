//! `staybox._native`: the library's calls, each as an `Operation` for Python to wait on.
//!
//! The package's public classes are written in Python, on top of this.

mod builder;
mod command;
mod convert;
mod job;
mod operation;
mod runtime;
mod sandbox;
mod slot;
mod streams;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::builder::{Builder, take_notices};
    #[pymodule_export]
    use crate::command::{Child, Command};
    use crate::convert::Seconds;
    #[pymodule_export]
    use crate::job::Job;
    #[pymodule_export]
    use crate::operation::{Bell, Operation};
    #[pymodule_export]
    use crate::sandbox::{Forwarder, Sandbox};
    #[pymodule_export]
    use crate::streams::{Sink, Source};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn wait_for_cleanup(timeout: Seconds) -> PyResult<Operation> {
        Operation::start(async move { Ok(staybox::wait_for_cleanup(timeout.0).await) })
    }

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| staybox_cli::main(arguments))
    }
}
