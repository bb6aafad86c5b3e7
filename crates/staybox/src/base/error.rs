//! The one error type: what failed, why, and what to do about it.

use std::fmt;
use std::sync::Arc;

use staybox_protocol::{Failure, FailureKind};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is wrong, or over a limit.
    InvalidInput,
    /// No engine answers.
    EngineUnreachable,
    /// The engine refused or failed.
    Engine,
    /// The engine cannot do this at all.
    Unsupported,
    /// The image cannot be had.
    Image,
    /// The engine or the sandbox took too long to answer. A command's own timeout is no error.
    TimedOut,
    /// The sandbox differs from what was asked, in a way that cannot be let pass.
    Drift,
    /// The sandbox is in use.
    Busy,
    /// The sandbox went away during the call, which was not repeated.
    Lost,
    /// The sandbox broke the protocol.
    Protocol,
    /// The handle has been closed.
    Closed,
    /// No such file, job or sandbox.
    NotFound,
    /// A file's permissions forbid it.
    PermissionDenied,
    /// A file was expected.
    IsADirectory,
    /// A directory was expected.
    NotADirectory,
    /// Nothing listens on the port.
    ConnectionRefused,
    /// Any other failure of a system call, on the host or in the sandbox.
    Io,
}

/// A failure of staybox itself. A command that runs and fails is not one.
///
/// It displays as one line. [`source`](std::error::Error::source) gives the cause,
/// [`hint`](Self::hint) the likely fix, and `{:#}` prints all three.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    hint: Option<String>,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What to do about it, where that is known.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cause: None, hint: None }
    }

    /// A failed system call on the host. `message` names the path.
    pub(crate) fn io(message: impl Into<String>, cause: std::io::Error) -> Self {
        let kind = match cause.kind() {
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            std::io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
            std::io::ErrorKind::IsADirectory => ErrorKind::IsADirectory,
            std::io::ErrorKind::NotADirectory => ErrorKind::NotADirectory,
            _ => ErrorKind::Io,
        };
        Self::new(kind, message).caused_by(cause)
    }

    pub(crate) fn caused_by(
        mut self,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.cause = Some(Arc::from(cause.into()));
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The message and its cause, on one line.
    pub(crate) fn with_cause(&self) -> String {
        match &self.cause {
            Some(cause) => format!("{}: {}", self.message, printable(&cause.to_string())),
            None => self.message.clone(),
        }
    }

    /// Reports the clean-up that this failure called for, if that failed too.
    pub(crate) fn after_cleanup(mut self, cleanup: Result<()>) -> Self {
        if let Err(cleanup) = cleanup {
            self.message = format!("{} (and then: {cleanup})", self.message);
        }
        self
    }

    pub(crate) fn from_guest(failure: Failure) -> Self {
        let kind = match failure.kind {
            FailureKind::Other => ErrorKind::Io,
            FailureKind::Unsupported => ErrorKind::Unsupported,
            FailureKind::Invalid => ErrorKind::InvalidInput,
            FailureKind::Busy => ErrorKind::Busy,
            FailureKind::NotFound => ErrorKind::NotFound,
            FailureKind::PermissionDenied => ErrorKind::PermissionDenied,
            FailureKind::IsADirectory => ErrorKind::IsADirectory,
            FailureKind::NotADirectory => ErrorKind::NotADirectory,
            FailureKind::ConnectionRefused => ErrorKind::ConnectionRefused,
        };
        let error = Self::new(kind, printable(&failure.message));
        match kind {
            ErrorKind::Unsupported => {
                error.with_hint("`staybox stop` ends its processes; it wakes with a newer guest")
            }
            _ => error,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if f.alternate() {
            for cause in std::iter::successors(std::error::Error::source(self), |it| it.source()) {
                write!(f, "\n  caused by: {}", printable(&cause.to_string()))?;
            }
            if let Some(hint) = &self.hint {
                write!(f, "\nhint: {hint}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// Escapes control characters, so that text from a sandbox, an engine or a name cannot drive
/// the terminal that shows it.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}
