//! What a sandbox keeps of the project's file that it was made from.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Field;

/// Encloses the name of one of the caller's variables, in text that is stored without its value.
pub(crate) const VARIABLE_MARK: char = '\0';

/// The file that a sandbox is made from. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Project {
    /// The file, or the folder that holds it: absolute, with no symlink in it.
    pub path: String,
    /// The keys that the user has chosen to go without.
    pub skip: BTreeSet<String>,
    /// Whether the user named an image to stand in for the file's.
    pub has_own_image: bool,
    /// Filled in when the file is read, which is only as a container is created.
    pub taken: Taken,
}

/// What a container has from its file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Taken {
    /// The parts of its spec that the file decided.
    pub fields: BTreeSet<Field>,
    /// Where `setup` and `start` run, if not where other commands do.
    pub directory: Option<String>,
    /// Run once, in order.
    pub setup: Vec<Step>,
    /// Run as jobs, at each start.
    pub start: Vec<Step>,
    /// The variables that are made of the caller's, and so travel with each command.
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Step {
    /// The key that gave it.
    pub key: String,
    pub argv: Vec<String>,
}

/// `text` with the caller's values in place of the names that are marked in it, or else the first
/// name that the caller lacks.
pub(crate) fn fill<'a>(text: &'a str, given: &[(OsString, OsString)]) -> Result<String, &'a str> {
    let piece = |(index, piece): (usize, &'a str)| match index % 2 {
        0 => Ok(piece.into()),
        _ => given.iter().find(|it| it.0 == piece).map(|it| it.1.to_string_lossy()).ok_or(piece),
    };
    text.split(VARIABLE_MARK).enumerate().map(piece).collect()
}

/// Variables for a container that is about to be made. They may be secrets, so they are in no
/// record and no log, and no two specs differ by them.
#[derive(Clone, Default, Eq)]
pub(crate) struct Variables(pub BTreeMap<String, String>);

impl PartialEq for Variables {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
