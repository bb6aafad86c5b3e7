//! Writing a file.

use std::fmt;
use std::path::Path;

use staybox_protocol::{CHUNK, FileAction};

use super::{done, send, started};
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::transport::call::Call;

impl Sandbox {
    /// Creates or replaces a file, as [`create_file`](Self::create_file) does.
    pub async fn write_file(
        &self,
        path: impl AsRef<Path>,
        content: impl AsRef<[u8]>,
    ) -> Result<()> {
        let mut writer = self.create_file(path).await?;
        writer.write(content).await?;
        writer.commit().await
    }

    /// The same, but the file has these permission bits from the start, whatever the umask.
    pub async fn write_file_with_mode(
        &self,
        path: impl AsRef<Path>,
        content: impl AsRef<[u8]>,
        mode: u32,
    ) -> Result<()> {
        if mode > 0o7777 {
            return Err(Error::new(ErrorKind::InvalidInput, format!("{mode:#o} is not a mode"))
                .with_hint("give the permission bits alone, up to 0o7777"));
        }
        let mut writer = self.begin_write(path.as_ref(), FileAction::WriteWithMode(mode)).await?;
        writer.write(content).await?;
        writer.commit().await
    }

    /// Starts to create or replace a file. Nothing changes until [`FileWriter::commit`].
    ///
    /// Missing parents are made, a symbolic link is written through, and a file that is there
    /// keeps its mode and owner. Readers see the old content or the new, never a part, except
    /// where a rename cannot do the job: if the file is a mount, or another user's, or in a
    /// directory that the user may not write to, the commit copies the new content over the old.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// let mut table = sandbox.create_file("data/squares.csv").await?;
    /// for n in 0..1000 {
    ///     table.write(format!("{n},{}\n", n * n)).await?;
    /// }
    /// table.commit().await?;
    /// # Ok(()) }
    /// ```
    pub async fn create_file(&self, path: impl AsRef<Path>) -> Result<FileWriter> {
        self.begin_write(path.as_ref(), FileAction::Write).await
    }

    async fn begin_write(&self, path: &Path, action: FileAction) -> Result<FileWriter> {
        let mut call = self.file_call(path, action).await?;
        started(&mut call).await?;
        Ok(FileWriter { call: Some(call) })
    }
}

/// A file that is being written. Dropping it leaves the sandbox as it was.
#[must_use = "nothing is written unless it is committed"]
pub struct FileWriter {
    /// Taken for each write, so that one that fails or is cancelled cannot leave a gap.
    call: Option<Call>,
}

impl FileWriter {
    /// Adds bytes. If this fails or is cancelled, the whole file is given up.
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut call = self.take_call()?;
        for chunk in bytes.as_ref().chunks(CHUNK) {
            send(&mut call, Some(chunk.to_vec())).await?;
        }
        self.call = Some(call);
        Ok(())
    }

    /// Puts the file in place.
    pub async fn commit(mut self) -> Result<()> {
        let mut call = self.take_call()?;
        send(&mut call, None).await?;
        done(&mut call).await
    }

    fn take_call(&mut self) -> Result<Call> {
        let given_up = || Error::new(ErrorKind::Closed, "an earlier write to this file failed");
        self.call.take().ok_or_else(given_up)
    }
}

impl fmt::Debug for FileWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileWriter").finish_non_exhaustive()
    }
}
