//! Settings files, in the encodings and line endings that editors leave.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::problem::invalid;
use crate::base::error::{Error, Result, printable};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Encoding {
    #[default]
    Utf8,
    Utf8WithMark,
    Utf16Le,
    Utf16Be,
}

#[derive(Default)]
pub(super) struct TextFile {
    /// Without its byte order mark, and with its own line endings.
    pub text: String,
    encoding: Encoding,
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

    /// The same, but text that is not Unicode is taken for Latin-1.
    pub fn read_any_text(path: &Path) -> Result<String> {
        Self::read_if_present(path).map(|file| file.text).or_else(|error| match read_bytes(path) {
            Ok(bytes) if bytes.len() as u64 <= MAX_BYTES && !bytes.contains(&0) => {
                Ok(bytes.into_iter().map(char::from).collect())
            }
            _ => Err(error),
        })
    }

    /// `text`, in the encoding that this file has.
    pub fn encode(&self, text: &str, path: &Path) -> Result<Vec<u8>> {
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        let bytes: Vec<u8> = match self.encoding {
            Encoding::Utf8 => text.into(),
            Encoding::Utf8WithMark => format!("\u{feff}{text}").into(),
            Encoding::Utf16Le => units().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16Be => units().flat_map(u16::to_be_bytes).collect(),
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
        let (encoding, text) = match &bytes[..] {
            [0xff, 0xfe, rest @ ..] => (Encoding::Utf16Le, utf16(rest, u16::from_le_bytes)),
            [0xfe, 0xff, rest @ ..] => (Encoding::Utf16Be, utf16(rest, u16::from_be_bytes)),
            [0xef, 0xbb, 0xbf, rest @ ..] => {
                (Encoding::Utf8WithMark, String::from_utf8(rest.to_vec()).ok())
            }
            _ => (Encoding::Utf8, String::from_utf8(bytes).ok()),
        };
        let cause = match text {
            Some(text) if !text.contains('\0') => return Ok(Self { text, encoding }),
            Some(_) => "holds NUL bytes, as UTF-16 with no byte order mark does",
            None => "is neither UTF-8 nor UTF-16 text",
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

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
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
