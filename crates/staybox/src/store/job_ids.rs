//! The highest job id that a task has used, so that its next container goes on from there, and an
//! old id never stands for a new job.
//!
//! It is the name of an empty file in the data directory's `job-ids.v1/<container name>/`. Writers
//! add their file and then delete the lower ones, so the highest stays however they race.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::files::make_private;
use crate::model::identity::Identity;

/// No task gets this far, and a sandbox that claims to must not use up its successors' ids.
const HIGHEST: u64 = u32::MAX as u64;

pub(crate) struct JobIds {
    directory: Option<PathBuf>,
    /// For an ephemeral sandbox, and for a directory that cannot be written to.
    seen: AtomicU64,
}

impl JobIds {
    /// Without an identity, nothing is stored.
    pub fn new(data_directory: &Path, identity: Option<&Identity>) -> Self {
        let directory =
            identity.map(|it| data_directory.join("job-ids.v1").join(it.container_name()));
        Self { directory, seen: 0.into() }
    }

    /// Zero if there has been no job.
    pub fn last(&self) -> u64 {
        self.stored().map(|(id, _)| id).fold(self.seen.load(Relaxed), u64::max)
    }

    pub fn note(&self, id: u64) {
        if id <= HIGHEST
            && self.seen.fetch_max(id, Relaxed) < id
            && let Some(directory) = &self.directory
            && let Err(error) = self.store(directory, id)
        {
            tracing::debug!("cannot write in {}: {error}", directory.display());
        }
    }

    pub fn forget(&self) {
        self.directory.iter().for_each(|it| drop(fs::remove_dir_all(it)));
    }

    fn store(&self, directory: &Path, id: u64) -> io::Result<()> {
        make_private(directory)?;
        File::create(directory.join(id.to_string()))?;
        let mut stored: Vec<_> = self.stored().collect();
        stored.sort_unstable();
        stored.iter().rev().skip(1).for_each(|(_, path)| drop(fs::remove_file(path)));
        Ok(())
    }

    fn stored(&self) -> impl Iterator<Item = (u64, PathBuf)> {
        let entries = self.directory.iter().flat_map(fs::read_dir).flatten().flatten();
        entries.filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_believable_id_is_kept_in_one_file() {
        let folder = tempfile::tempdir().unwrap();
        let open = || JobIds { directory: Some(folder.path().join("task")), seen: 0.into() };
        assert_eq!(open().last(), 0);
        [3, 12, 7, u64::MAX].into_iter().for_each(|id| open().note(id));
        assert_eq!((open().last(), open().stored().count()), (12, 1));
    }
}
