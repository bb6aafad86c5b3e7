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

mod background;
mod bridge;
mod builder;
mod call;
mod command;
mod connection;
mod context;
mod drift;
mod engine;
mod error;
mod files;
mod fork;
mod guest;
mod identity;
mod jobs;
mod labels;
mod link;
mod manager;
mod notice;
mod opening;
mod patience;
mod port;
mod reaper;
mod sandbox;
mod settings;
mod sighting;
mod spec;
mod state;
mod stock_hermes;
mod stopping;
mod survey;

pub use background::wait_for_cleanup;
pub use builder::Builder;
pub use command::{Child, Command, Controller, Event, Exit, Output, Stdin};
pub use connection::Transport;
pub use error::{Error, ErrorKind, Result};
pub use files::{Copied, Entry, FileKind, FileReader, FileWriter, Listing, Metadata, Transfer};
pub use jobs::{Job, JobState, JobStatus, Log, LogChunk, LogReader, Logs};
pub use manager::{Check, Health, Manager, Process, RemoveOptions, Removed, ResetOptions, Status};
pub use notice::{Notice, PullProgress};
pub use port::{Forwarder, PortStream};
pub use reaper::{ReapOptions, ReapReport, Reaped};
pub use sandbox::Sandbox;
pub use settings::{Config, Setting, parse_duration};
pub use sighting::State;
