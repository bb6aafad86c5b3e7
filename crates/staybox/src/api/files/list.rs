//! Listing a directory.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use staybox_protocol::tree::is_name;
use staybox_protocol::{FileAction, FileReply, FileStat, Item, Reply};

use super::{Metadata, PROGRESS_DEADLINE, started, within};
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::transport::call::Call;

const MAX_COLLECTED: usize = 64 << 20;

impl Sandbox {
    /// Streams the entries of a directory.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// for entry in sandbox.list_directory(".").await?.collect().await? {
    ///     println!("{:>10} {}", entry.metadata.size, entry.name.display());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn list_directory(&self, path: impl AsRef<Path>) -> Result<Listing> {
        let mut call = self.file_call(path.as_ref(), FileAction::List).await?;
        started(&mut call).await?;
        Ok(Listing { call: Some(call), received: Vec::new() })
    }
}

/// One entry of a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its name, which is never `.` or `..` and holds no slash.
    pub name: OsString,
    /// What it is. A symbolic link stands for itself.
    pub metadata: Metadata,
}

/// A directory that is being listed. Dropping it stops the listing.
pub struct Listing {
    call: Option<Call>,
    received: Vec<(Vec<u8>, FileStat)>,
}

impl Listing {
    /// The next entry, in no order, or `None` at the end. Cancel safe.
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        if self.received.is_empty()
            && let Some(call) = &mut self.call
        {
            match within(PROGRESS_DEADLINE, call.next()).await?? {
                Item::Reply(Reply::File(FileReply::Entries(entries)))
                    if !entries.is_empty() && entries.iter().all(|(name, _)| is_name(name)) =>
                {
                    self.received = entries;
                }
                Item::Reply(Reply::Done) => self.call = None,
                _ => return Err(call.unexpected()),
            }
        }
        Ok(self.received.pop().map(|(name, stat)| Entry {
            name: OsString::from_vec(name),
            metadata: Metadata::new(stat),
        }))
    }

    /// The remaining entries, sorted by name. It fails with [`ErrorKind::InvalidInput`] if they
    /// take more than 64 MiB, which is about half a million entries.
    pub async fn collect(mut self) -> Result<Vec<Entry>> {
        let (mut entries, mut size) = (Vec::new(), 0);
        while let Some(entry) = self.next().await? {
            let target = entry.metadata.link_target.as_ref().map_or(0, |it| it.as_os_str().len());
            size += size_of::<Entry>() + entry.name.len() + target;
            if size > MAX_COLLECTED {
                let message = "the directory has too many entries to list at once";
                return Err(Error::new(ErrorKind::InvalidInput, message)
                    .with_hint("take them one at a time"));
            }
            entries.push(entry);
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}
