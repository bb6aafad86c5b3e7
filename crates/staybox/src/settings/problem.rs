//! What is wrong with a value, and the words to say it.

use std::fmt;

use crate::base::error::{Error, ErrorKind, printable};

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
