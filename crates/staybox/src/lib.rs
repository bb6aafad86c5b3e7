//! One long-lived container per task, found again by any process in milliseconds.
//!
//! ```no_run
//! # async fn example() -> staybox::Result<()> {
//! use std::time::Duration;
//!
//! let sandbox = staybox::Sandbox::builder().task("fix-login").open().await?;
//! let out = sandbox.shell("pytest -q").timeout(Duration::from_secs(60)).output().await?;
//! println!("{}: {}", out.exit.code, out.stdout_text());
//! sandbox.close().await?;
//! # Ok(()) }
//! ```
//!
//! A [`Builder`] says which sandbox is meant, on top of the user's config file and `STAYBOX_*`
//! variables. It opens a [`Sandbox`], which runs [`Command`]s and [`Job`]s and reaches files and
//! ports, or gives a [`Manager`], which lists, stops and removes sandboxes without opening them.
//!
//! It works on Docker, Podman and, with the default `kubernetes` feature, on Kubernetes. It needs
//! a Tokio runtime of either flavour, with I/O and time enabled.

// The layers, from the top. Each uses only those after it.
mod api;

mod lifecycle;

mod transport;

mod engine;
mod rules;

mod settings;
mod store;

mod model;

mod base;

pub use api::builder::Builder;
pub use api::command::{Child, Command, Controller, Event, Exit, Output, Stdin};
pub use api::files::{
    Copied, Entry, FileKind, FileReader, FileWriter, Listing, Metadata, Transfer,
};
#[cfg(feature = "fuzzing")]
pub use api::fuzzing::host_paths_of;
pub use api::jobs::{
    Detached, Job, JobInput, JobState, JobStatus, Log, LogChunk, LogReader, Logs, TextWait,
};
pub use api::manager::{Check, Health, Manager, Process, ResetOptions};
pub use api::network::{Attempt, Network};
pub use api::port::{Forwarder, PortStream};
pub use api::sandbox::Sandbox;
pub use base::error::{Error, ErrorKind, Result};
pub use base::notice::{Notice, PullProgress};
pub use lifecycle::background::wait_for_cleanup;
pub use lifecycle::reap::{ReapOptions, ReapReport, Reaped};
pub use lifecycle::remove::{RemoveOptions, Removed};
pub use lifecycle::status::Status;
pub use model::image::Image;
pub use model::instance::State;
pub use model::snapshot::{Change, ChangeKind, DiskUse, Snapshot};
pub use settings::{Config, Setting, parse_duration};
pub use store::history::PastCommand;
pub use transport::connection::Transport;
