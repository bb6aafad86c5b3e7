//! One long-lived container per task.
#![allow(dead_code)]

mod builder;
mod engine;
mod error;
mod guest;
mod identity;
mod notice;
mod settings;
mod spec;

pub use builder::Builder;
pub use error::{Error, ErrorKind, Result};
pub use notice::{Notice, PullProgress};
pub use settings::parse_duration;
