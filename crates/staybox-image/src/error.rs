//! Why an image could not be had.

use std::io;
use std::path::Path;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for the caller to choose its advice by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The registry wants other credentials.
    Denied,
    /// The registry or the archive has no such image.
    NotFound,
    /// The registry cannot be reached, or failed.
    Unreachable,
    /// The registry stopped sending.
    Stalled,
    /// A name, a document or a layer is malformed, has the wrong digest or is over a limit.
    Invalid,
    /// The store's disk is full.
    DiskFull,
    /// Another failure of the store's file system.
    Io,
    /// The caller gave up.
    Cancelled,
}

/// A failure. Its message may hold a registry's or an archive's text, unescaped.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What went wrong.
    pub kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error that no system call gave comes from a parser, and so means malformed input.
    pub(crate) fn io(subject: impl std::fmt::Display, cause: io::Error) -> Self {
        let kind = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::DiskFull,
            _ if cause.raw_os_error().is_some() => ErrorKind::Io,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, format!("{subject}: {cause}"))
    }
}

/// Names the path in a failure of the file system.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> AtPath<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(path.display(), cause.into()))
    }
}
