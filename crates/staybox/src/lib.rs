//! One long-lived container per task.
#![allow(dead_code)]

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
