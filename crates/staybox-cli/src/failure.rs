//! How a command ends: with an exit status, or with a failure of staybox itself.

use std::fmt::{self, Display};
use std::io::Write;

use crate::printable::printable;

pub(crate) const SUCCESS: u8 = 0;
/// As for `docker run` and `timeout`: apart from the statuses that commands use.
pub(crate) const FAILED: u8 = 125;
/// What a shell reports for a program that `SIGPIPE` ended.
const CLOSED_PIPE: u8 = 128 + 13;

/// The exit status, or why there is none.
pub(crate) type Outcome = Result<u8, Failure>;

/// Why staybox could not do what it was asked. It displays as the lines after `error: `.
#[derive(Debug)]
pub(crate) enum Failure {
    Error {
        message: String,
        causes: Vec<String>,
        hint: Option<String>,
    },
    /// Whoever read standard output has had enough, which calls for no message.
    ClosedPipe,
}

impl Failure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::Error { message: message.into(), causes: Vec::new(), hint: None }
    }

    /// A write to standard output failed.
    pub(crate) fn writing(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::new("cannot write to standard output").caused_by(error),
        }
    }

    pub(crate) fn caused_by(mut self, cause: impl Display) -> Self {
        if let Self::Error { causes, .. } = &mut self {
            causes.push(cause.to_string());
        }
        self
    }

    pub(crate) fn with_hint(mut self, text: impl Into<String>) -> Self {
        if let Self::Error { hint, .. } = &mut self {
            *hint = Some(text.into());
        }
        self
    }

    /// Makes this failure the cause of a wider one.
    pub(crate) fn within(mut self, wider: String) -> Self {
        if let Self::Error { message, causes, .. } = &mut self {
            causes.insert(0, std::mem::replace(message, wider));
        }
        self
    }

    /// Tells the user, and gives the exit status.
    pub(crate) fn report(self) -> u8 {
        if matches!(self, Self::ClosedPipe) {
            return CLOSED_PIPE;
        }
        // If this fails, there is nowhere left to say so.
        let _ = std::io::stderr().write_all(format!("error: {self}\n").as_bytes());
        FAILED
    }
}

impl From<staybox::Error> for Failure {
    fn from(error: staybox::Error) -> Self {
        let causes = std::iter::successors(std::error::Error::source(&error), |it| it.source());
        Self::Error {
            message: error.to_string(),
            causes: causes.map(ToString::to_string).collect(),
            hint: error.hint().map(str::to_owned),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Error { message, causes, hint } = self else {
            return f.write_str("standard output is closed");
        };
        f.write_str(&printable(message))?;
        for cause in causes {
            write!(f, "\n  caused by: {}", printable(cause.trim_end()))?;
        }
        for line in hint.iter().flat_map(|hint| hint.lines()) {
            write!(f, "\nhint: {}", printable(line))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_the_cause_and_the_hint_with_controls_escaped() {
        let failure = Failure::new("no task \x1b[2J").caused_by("a\nb").with_hint("try \u{9b}");
        assert_eq!(
            failure.to_string(),
            "no task \\u{1b}[2J\n  caused by: a\\nb\nhint: try \\u{9b}"
        );
    }
}
