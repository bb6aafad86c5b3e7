//! A value as someone gave it, and where they gave it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::draft::Draft;
use super::host::Host;
use super::table::Key;
use crate::base::error::Result;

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

    /// Checks the value, and puts it where it belongs.
    pub fn store(&self, draft: &mut Draft, host: &Host) -> Result<()> {
        let stored = self.key.kind.store(draft, &self.value, host, self.origin.directory());
        stored.map_err(|problem| problem.at(self.origin.describe(self.key)))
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
