//! SHA-256 digests, which name everything in an image.

use std::fmt;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::error::{Error, Result};

/// `sha256:` and 64 hex digits. It is checked, so it is safe in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

const PREFIX: &str = "sha256:";

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self::from_hash(&Sha256::digest(bytes))
    }

    fn from_hash(hash: &[u8]) -> Self {
        Self(hash.iter().fold(PREFIX.to_owned(), |text, byte| text + &format!("{byte:02x}")))
    }

    /// The 64 digits.
    pub fn hex(&self) -> &str {
        &self.0[PREFIX.len()..]
    }

    /// Fails unless `what` turned out to have this digest.
    pub(crate) fn expect(&self, actual: &Self, what: &str) -> Result<()> {
        if self == actual {
            return Ok(());
        }
        Err(Error::invalid(format!("{what} should have the digest {self}, and has {actual}")))
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        match text.strip_prefix(PREFIX) {
            Some(hex) if hex.len() == 64 && hex.bytes().all(is_hex) => Ok(Self(text)),
            _ => Err(Error::invalid(format!("`{text:.80}` is not a SHA-256 digest"))),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Hashes what is read through it, and fails past a limit.
pub(crate) struct Hashing<R> {
    reader: R,
    hash: Sha256,
    limit: u64,
    count: u64,
}

impl<R: Read> Hashing<R> {
    pub fn new(reader: R, limit: u64) -> Self {
        Self { reader, hash: Sha256::new(), limit, count: 0 }
    }

    /// Reads the rest, and gives the digest of it all.
    pub fn finish(mut self) -> io::Result<Digest> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(Digest::from_hash(&self.hash.finalize()))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        self.count += read as u64;
        if self.count > self.limit {
            return Err(io::Error::other(format!("it has more than {} bytes", self.limit)));
        }
        self.hash.update(&buffer[..read]);
        Ok(read)
    }
}
