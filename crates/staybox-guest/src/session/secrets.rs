//! Keeps the values that a command was given out of what is saved.
//!
//! Where a script has copied one into a variable, the name is saved in its place, between NULs,
//! which no value holds. So `PATH=venv/bin:$PATH` carries over even where `PATH` is given.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::hash::hash;
use crate::command::Environment;

/// A shorter value, such as `1` or `true`, turns up elsewhere by chance.
const SHORTEST_SOUGHT: usize = 8;

pub struct Secrets {
    given: Environment,
    /// Names and values, the longest value first.
    sought: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Secrets {
    /// The path of a file that `exists` is no secret, and is often part of other values.
    pub fn new(given: &[(Vec<u8>, Vec<u8>)], exists: impl Fn(&Path) -> bool) -> Self {
        let given: Environment = given.iter().cloned().collect();
        let mut sought = Vec::from_iter(given.clone());
        sought.retain(|(_, value)| {
            let path = Path::new(OsStr::from_bytes(value));
            value.len() >= SHORTEST_SOUGHT && !(path.is_absolute() && exists(path))
        });
        sought.sort_by_key(|(_, value)| Reverse(value.len()));
        Self { given, sought }
    }

    pub fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.given.get(name).map(Vec::as_slice)
    }

    /// Enough to tell that another value is given, and too little to tell which.
    pub fn fingerprint(&self, name: &[u8]) -> Option<u16> {
        self.get(name).map(|value| (hash(value) % 65_521) as u16)
    }

    pub fn appear_in(&self, text: &[u8]) -> bool {
        self.mask(text) != text
    }

    pub fn mask(&self, mut text: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(text.len());
        while let [first, rest @ ..] = text {
            if let Some((name, value)) = self.sought.iter().find(|it| text.starts_with(&it.1)) {
                masked.extend([b"\0", name.as_slice(), b"\0"].concat());
                text = &text[value.len()..];
            } else {
                masked.push(*first);
                text = rest;
            }
        }
        masked
    }

    /// `None` if it needs a value that this command was not given.
    pub fn unmask(&self, masked: &[u8]) -> Option<Vec<u8>> {
        let mut text = Vec::with_capacity(masked.len());
        for (index, piece) in masked.split(|&byte| byte == 0).enumerate() {
            text.extend(if index % 2 == 0 { piece } else { self.get(piece)? });
        }
        Some(text)
    }
}
