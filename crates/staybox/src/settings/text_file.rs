//! Settings files, in the encodings and line endings that editors leave.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::problem::invalid;
use crate::base::error::{Error, Result, printable};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct TextFile {
    /// Without its byte order mark, and with its own line endings.
    pub text: String,
    /// The encoding that its byte order mark names, if it has one.
    mark: Option<&'static Encoding>,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::decode(read_bytes(path).map_err(|error| unreadable(path, error))?, path)
    }

    /// A missing file is an empty one.
    pub fn read_if_present(path: &Path) -> Result<Self> {
        match read_bytes(path) {
            Ok(bytes) => Self::decode(bytes, path),
            Err(error) if is_missing(&error) => Ok(Self::default()),
            Err(error) => Err(unreadable(path, error)),
        }
    }

    /// The same, but text that is not Unicode is taken for Latin-1, as Hermes takes it.
    pub fn read_any_text(path: &Path) -> Result<String> {
        Self::read_if_present(path).map(|file| file.text).or_else(|error| match read_bytes(path) {
            Ok(bytes) if bytes.len() as u64 <= MAX_BYTES && !bytes.contains(&0) => {
                Ok(encoding_rs::mem::decode_latin1(&bytes).into_owned())
            }
            _ => Err(error),
        })
    }

    /// `text`, in the encoding that this file has.
    pub fn encode(&self, text: &str, path: &Path) -> Result<Vec<u8>> {
        let text = format!("{}{text}", if self.mark.is_some() { "\u{feff}" } else { "" });
        // `encoding_rs` writes no UTF-16.
        let bytes: Vec<u8> = match self.mark {
            Some(it) if it == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(it) if it == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into(),
        };
        if bytes.len() as u64 > MAX_BYTES {
            let message = format!("{} would be over the limit of 1 MiB", path.display());
            return Err(invalid(message, "keep long values in files, and mount those"));
        }
        Ok(bytes)
    }

    fn decode(bytes: Vec<u8>, path: &Path) -> Result<Self> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(too_large(path));
        }
        let mark = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
        let cause = match UTF_8.decode(&bytes) {
            (_, _, true) => "is neither UTF-8 nor UTF-16 text",
            (text, ..) if text.contains('\0') => {
                "holds NUL bytes, as UTF-16 with no byte order mark does"
            }
            (text, ..) => return Ok(Self { text: text.into_owned(), mark }),
        };
        Err(invalid(format!("{} {cause}", path.display()), "save it as UTF-8"))
    }
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(4096);
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::io(printable(&format!("cannot read {}", path.display())), error)
        .with_hint("check that it is a file, and that you may read it")
}

fn too_large(path: &Path) -> Error {
    invalid(
        format!("{} is over the limit of 1 MiB", path.display()),
        "settings are short: check that this is the right file",
    )
}

/// How the first line of `text` ends.
pub(super) fn line_ending(text: &str) -> &'static str {
    if text.split('\n').next().is_some_and(|line| line.ends_with('\r')) { "\r\n" } else { "\n" }
}

/// The line that the byte at `offset` is on, counted from 1.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
