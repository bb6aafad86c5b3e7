//! What a worker is asked, and what it answers. Each is a length of four bytes, and then postcard.
//!
//! A running guest of an earlier build may be asked to measure, so variants are only added.

use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The longest message, or entry of a list.
pub const MAX_FRAME_BYTES: usize = 4 << 20;

/// One piece of work. It is given up when the worker's input ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Job {
    /// Gives the bytes that `tree` takes on its disk.
    Measure { tree: PathBuf },
    /// Saves `tree` in `vault` as `id`, and gives the bytes that this added.
    Save { vault: PathBuf, tree: PathBuf, id: u64 },
    /// Makes `tree` equal to `id`. It can be repeated after a kill. A vault that `is_borrowed` is
    /// another tree's, and is only read.
    Restore { vault: PathBuf, tree: PathBuf, id: u64, is_borrowed: bool },
    /// Tells how `tree` has changed since `id`.
    Diff { vault: PathBuf, tree: PathBuf, id: u64 },
    /// Deletes all that `vault` holds for any other id.
    Keep { vault: PathBuf, ids: Vec<u64> },
    /// Only the monitor does these.
    Layer(LayerJob),
}

/// Work on an overlay's layers. Each list of them is from the top down.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum LayerJob {
    /// Puts in `layer` how `upper` has changed since the `earlier` index, and writes a new `index`.
    /// Gives the layer's bytes, which are zero if it is empty.
    Save { upper: PathBuf, earlier: Option<PathBuf>, index: PathBuf, layer: PathBuf },
    /// Makes `layer` stand for the first `count` of `layers`, and gives its bytes.
    Merge { layers: Vec<PathBuf>, count: usize, layer: PathBuf },
    /// Tells how the `new` overlay differs from the `old`.
    Diff { old: Vec<PathBuf>, new: Vec<PathBuf> },
}

/// What a worker says. A job ends with `Done` or `Failed`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// It goes on, and has copied this many bytes.
    Progress(u64),
    /// A path, from the top of its tree, has changed.
    Changed(Change, Vec<u8>),
    /// The job's result.
    Done(u64),
    /// What failed, and why.
    Failed(String),
}

/// How a path has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// It is new.
    Added,
    /// Its kind, content, mode, owner or attributes differ.
    Changed,
    /// It is gone.
    Deleted,
}

/// A message, with its length.
pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = bytes.len() - 4;
    if length > MAX_FRAME_BYTES {
        return Err(io::Error::other("its name and attributes are over 4 MiB"));
    }
    bytes[..4].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(bytes)
}

/// The message in the bytes that follow a length.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

/// The next message, or `None` at the end.
#[cfg(target_os = "linux")]
pub(crate) fn read<T: DeserializeOwned>(
    input: &mut impl io::BufRead,
    buffer: &mut Vec<u8>,
) -> io::Result<Option<T>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    buffer.resize(length, 0);
    input.read_exact(buffer)?;
    decode(buffer).map(Some)
}
