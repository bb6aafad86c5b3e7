//! Reading a file.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::path::Path;

use staybox_protocol::FileAction;

use super::{Metadata, metadata, receive, shown};
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::transport::call::Call;

const MAX_READ: usize = 256 << 20;

impl Sandbox {
    /// The whole of a file of up to 256 MiB. A larger one fails with
    /// [`ErrorKind::InvalidInput`]: stream it with [`open_file`](Self::open_file).
    pub async fn read_file(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = path.as_ref();
        let too_large = || {
            let message = format!("{} is over the 256 MiB that can be read at once", shown(path));
            Error::new(ErrorKind::InvalidInput, message).with_hint("read it in parts, or copy it")
        };
        let mut reader = self.open_file(path, ..).await?;
        let size = usize::try_from(reader.metadata.size).ok().filter(|&size| size <= MAX_READ);
        let mut content = Vec::with_capacity(size.ok_or_else(too_large)?);
        while let Some(chunk) = reader.chunk().await? {
            if content.len() + chunk.len() > MAX_READ {
                return Err(too_large());
            }
            content.extend(chunk);
        }
        Ok(content)
    }

    /// Streams a range of a regular file's bytes; `..` is all of them. A range ends early where
    /// the file does.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// let mut log = sandbox.open_file("build.log", 1024..).await?;
    /// while let Some(chunk) = log.chunk().await? {
    ///     print!("{}", String::from_utf8_lossy(&chunk));
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn open_file(
        &self,
        path: impl AsRef<Path>,
        range: impl RangeBounds<u64>,
    ) -> Result<FileReader> {
        let (offset, length) = offset_and_length(range);
        let mut call = self.file_call(path.as_ref(), FileAction::Read { offset, length }).await?;
        let metadata = metadata(&mut call).await?;
        Ok(FileReader { call: Some(call), metadata, allowed: length })
    }
}

/// A file that is being read. Dropping it stops the reading.
pub struct FileReader {
    call: Option<Call>,
    metadata: Metadata,
    /// How much of the range has yet to come.
    allowed: u64,
}

impl FileReader {
    /// The file, as it was when it was opened.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The next bytes, up to 128 KiB of them, or `None` at the end. Cancel safe.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(call) = &mut self.call else { return Ok(None) };
        let chunk = receive(call).await?;
        match &chunk {
            Some(bytes) => {
                let allowed = self.allowed.checked_sub(bytes.len() as u64);
                self.allowed = allowed.ok_or_else(|| call.unexpected())?;
            }
            None => self.call = None,
        }
        Ok(chunk)
    }
}

impl fmt::Debug for FileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileReader").field("metadata", &self.metadata).finish_non_exhaustive()
    }
}

fn offset_and_length(range: impl RangeBounds<u64>) -> (u64, u64) {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => u64::MAX,
    };
    (start, end.saturating_sub(start))
}
