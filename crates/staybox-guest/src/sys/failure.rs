//! Failed system calls, as the host hears of them.

use std::fmt::Display;
use std::io;

use staybox_protocol::{Failure, FailureKind};

/// `what` says what could not be done, and to what.
pub fn failure(what: impl Display, error: impl Into<io::Error>) -> Failure {
    let error = error.into();
    let kind = match error.kind() {
        io::ErrorKind::NotFound => FailureKind::NotFound,
        io::ErrorKind::PermissionDenied => FailureKind::PermissionDenied,
        io::ErrorKind::IsADirectory => FailureKind::IsADirectory,
        io::ErrorKind::NotADirectory => FailureKind::NotADirectory,
        io::ErrorKind::ConnectionRefused => FailureKind::ConnectionRefused,
        _ => FailureKind::Other,
    };
    Failure::new(kind, format!("{what}: {}", reason(&error)))
}

/// The system's words for an error, without its number.
pub fn reason(error: &io::Error) -> String {
    let mut text = error.to_string();
    text.truncate(text.find(" (os error").unwrap_or(text.len()));
    text
}
