//! One of the doctor's findings.

use serde::Serialize;

use crate::base::error::Error;

/// The outcome of one of [`Manager::doctor`](crate::Manager::doctor)'s checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was checked: `engine`, `image`, `limits`, `transport`, `sandbox` or `mount`, or a word
    /// for something that this machine does its own way.
    pub name: String,
    /// How it went.
    pub health: Health,
    /// What was found.
    pub detail: String,
    /// How to do better.
    pub hint: Option<String>,
    /// Whether it only follows from what the engine says of itself, and was not tried.
    pub assumed: bool,
}

/// How a [`Check`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Health {
    /// All is well.
    Ok,
    /// Sandboxes work, but not as well as they could.
    Warning,
    /// Sandboxes do not work.
    Error,
}

impl Check {
    pub(super) fn ok(name: &str, detail: impl Into<String>) -> Self {
        let (name, detail) = (name.to_owned(), detail.into());
        Self { name, health: Health::Ok, detail, hint: None, assumed: false }
    }

    pub(super) fn assumed(name: &str, detail: impl Into<String>) -> Self {
        Self { assumed: true, ..Self::ok(name, detail) }
    }

    pub(super) fn warning(name: &str, detail: impl Into<String>, hint: &str) -> Self {
        Self { health: Health::Warning, hint: Some(hint.to_owned()), ..Self::ok(name, detail) }
    }

    pub(super) fn error(name: &str, error: &Error) -> Self {
        let hint = error.hint().map(str::to_owned);
        Self { health: Health::Error, hint, ..Self::ok(name, error.with_cause()) }
    }
}
