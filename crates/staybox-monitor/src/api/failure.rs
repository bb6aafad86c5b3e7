//! Errors, in a form that can pass from the monitor to its client.

use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};

/// The result of everything here.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why something could not be done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What a program acts on.
    pub kind: FailureKind,
    /// What failed, and its cause.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

/// The kinds of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// This machine cannot do it, or will not let this user.
    Unsupported,
    /// The configuration cannot be applied.
    Invalid,
    /// The container has been removed.
    Gone,
    /// The container does not run.
    NotRunning,
    /// It took too long, and may yet happen.
    Timeout,
    /// This container's own files are damaged.
    Broken,
    /// Anything else.
    #[serde(other)]
    Other,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Turns an error of the system into a [`Failure`] that says what was being done.
pub(crate) trait Context<T>: Sized {
    fn or_fail(self, kind: FailureKind, action: impl Display) -> Result<T>;

    fn context(self, action: impl Display) -> Result<T> {
        self.or_fail(FailureKind::Other, action)
    }
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn or_fail(self, kind: FailureKind, action: impl Display) -> Result<T> {
        self.map_err(|error| Failure::new(kind, format!("cannot {action}: {}", error.into())))
    }
}
