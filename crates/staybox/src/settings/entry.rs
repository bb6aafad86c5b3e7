//! A value as someone gave it, where they gave it, and what may be wrong with it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::table::Key;
use crate::base::error::{Error, ErrorKind, printable};

/// One source's value for one key, not yet checked.
#[derive(Clone)]
pub(super) struct Entry {
    pub key: &'static Key,
    pub value: Value,
    pub origin: Origin,
}

impl Entry {
    pub fn default_of(key: &'static Key) -> Option<Self> {
        Some(Self { key, value: key.default?.into(), origin: Origin::Default })
    }
}

/// In a file, `place` is the key as that file spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Default,
    /// `config.toml`.
    File {
        path: Arc<Path>,
        place: String,
    },
    /// One of Hermes's files.
    Hermes {
        path: Arc<Path>,
        place: String,
    },
    Variable(String),
    Configured,
    Flag,
}

impl Origin {
    /// How a message refers to the value of `key` that came from here.
    pub fn describe(&self, key: &Key) -> String {
        match (self, key.flag) {
            (Self::File { path, place } | Self::Hermes { path, place }, _) => {
                format!("`{place}` in {}", path.display())
            }
            (Self::Variable(name), _) => format!("`{}` in {name}", key.name),
            (Self::Flag, Some(flag)) => format!("`{}` ({flag})", key.name),
            _ => format!("`{}`", key.name),
        }
    }

    /// The folder that relative paths start from, if not the current one.
    pub fn directory(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } => path.parent(),
            _ => None,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File { path, place } => match place.rsplit_once('.') {
                Some((section, _)) => write!(f, "{} [{section}]", path.display()),
                None => path.display().fmt(f),
            },
            Self::Hermes { path, .. } => path.display().fmt(f),
            Self::Variable(name) => f.write_str(name),
            Self::Configured => f.write_str("program"),
            Self::Flag => f.write_str("flag"),
        }
    }
}

/// What is wrong with a value, wherever it came from.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Problem {
    pub what: String,
    pub hint: String,
}

pub(super) type Checked<T> = Result<T, Problem>;

impl Problem {
    pub fn new(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { what: what.into(), hint: hint.into() }
    }

    /// `text` is not `expected`. Never use it on a secret.
    pub fn not(text: &str, expected: &str, hint: impl Into<String>) -> Self {
        Self::new(format!("{} is not {expected}", quoted(text)), hint)
    }

    pub fn not_utf8() -> Self {
        Self::new("it is not UTF-8", "set it again, as UTF-8")
    }

    /// The error, for a value that was given at `place`.
    pub fn at(self, place: impl fmt::Display) -> Error {
        invalid(format!("bad value for {place}: {}", self.what), self.hint)
    }
}

pub(super) fn invalid(message: impl AsRef<str>, hint: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::InvalidInput, printable(message.as_ref()))
        .with_hint(printable(hint.as_ref()))
}

/// `text` in backquotes, cut to a length that suits a message.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None if text.is_empty() => "an empty value".to_owned(),
        None => format!("`{text}`"),
    }
}

/// The candidate that `word` was most likely meant to be, if any is close.
pub(super) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word: String = word.to_ascii_lowercase().replace('-', "_").chars().take(64).collect();
    let likeness = |candidate: &str| {
        let overlaps = word.len() > 3 && (candidate.contains(&word) || word.contains(candidate));
        strsim::normalized_damerau_levenshtein(&word, candidate) + if overlaps { 0.5 } else { 0.0 }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
