//! What a shell holds: variables, aliases and options.

use serde::{Deserialize, Serialize};

/// Which shell runs a script.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    /// It keeps only the directory and the exports, as a program that is no shell does.
    Sh,
}

/// The options on which the meaning of a function's patterns depends.
pub const OPTIONS: [&str; 6] =
    ["dotglob", "extglob", "globstar", "nocaseglob", "nocasematch", "nullglob"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Key {
    Variable(Vec<u8>),
    Alias(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    /// As for `declare`.
    pub flags: String,
    /// For an array, its elements in the shell's words.
    pub bytes: Vec<u8>,
}

impl Value {
    pub fn is_array(&self) -> bool {
        self.flags.contains(['a', 'A'])
    }

    pub fn is_exported(&self) -> bool {
        self.flags.contains('x') && !self.is_array()
    }
}

impl Key {
    pub fn variable(&self) -> Option<&[u8]> {
        match self {
            Self::Variable(name) => Some(name),
            Self::Alias(_) => None,
        }
    }
}
