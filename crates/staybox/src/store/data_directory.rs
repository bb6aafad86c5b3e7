//! The host's data directory, for what cannot be made again.
//!
//! ```text
//! tasks/<container name>/<hash of the engine's address>.json
//! ```

use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{self, Durability};
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::identity::short_hash;
use crate::model::recipe::Recipe;

const VERSION: u32 = 1;

/// What outlives a task's containers on one engine. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TaskRecord {
    version: u32,
    /// Of several records of one task, the latest counts.
    pub saved: Timestamp,
    /// The `engine` setting that leads back to the task, if its engine is on this machine.
    pub engine: Option<String>,
    /// The id of the container that `recipe` describes.
    pub container: String,
    #[serde(flatten)]
    pub recipe: Recipe,
    /// Set while that container is being removed to make way for another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Pending>,
}

/// What is left to do of a replacement, once the old container is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub recipe: Recipe,
    pub purge: bool,
}

impl TaskRecord {
    pub fn new(container: &str, recipe: Recipe, saved: Timestamp) -> Self {
        let container = container.to_owned();
        Self { version: VERSION, saved, engine: None, container, recipe, pending: None }
    }

    pub fn with_pending(self, pending: Option<Pending>) -> Self {
        Self { pending, ..self }
    }

    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|record: &Self| record.version == VERSION)
    }

    pub fn to_json(&self) -> String {
        // A recipe holds nothing that JSON cannot.
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn says_the_same(&self, other: &Self) -> bool {
        (&self.container, &self.recipe, &self.pending)
            == (&other.container, &other.recipe, &other.pending)
    }
}

/// The place of one task's record for one engine.
pub(crate) struct TaskFile {
    folder: PathBuf,
    path: PathBuf,
}

impl TaskFile {
    pub fn new(data_directory: &Path, container_name: &str, engine_address: &str) -> Self {
        let folder = data_directory.join("tasks").join(container_name);
        let path = folder.join(format!("{}.json", short_hash(&[engine_address], 4)));
        Self { folder, path }
    }

    /// A record that is there and cannot be read is an error: it may have confined the task.
    pub fn read(&self) -> Result<Option<TaskRecord>> {
        let message = || format!("cannot read {}", self.path.display());
        let hint = "it holds the flags that stuck to the task; `staybox rm` forgets them";
        let json = match fs::read(&self.path) {
            // Only a record without flags can be emptied by a power cut.
            Ok(json) if json.is_empty() => return Ok(None),
            Ok(json) => json,
            Err(_) if !self.path.exists() => return Ok(None),
            Err(cause) => return Err(Error::io(message(), cause).with_hint(hint)),
        };
        TaskRecord::parse(&json).map(Some).ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, message())
                .caused_by("it is damaged, or a newer staybox wrote it")
                .with_hint(hint)
        })
    }

    pub fn write(&self, record: &TaskRecord) -> Result<()> {
        let is_precious = !record.recipe.sticky.is_empty() || record.pending.is_some();
        let durability = if is_precious { Durability::Synced } else { Durability::Cached };
        files::replace(&self.path, record.to_json().as_bytes(), 0o600, durability)
            .map_err(|cause| Error::io(format!("cannot write {}", self.path.display()), cause))
    }

    pub fn delete(&self) -> Result<()> {
        match fs::remove_file(&self.path) {
            Err(cause) if self.path.exists() => {
                Err(Error::io(format!("cannot delete {}", self.path.display()), cause))
            }
            // The folder stays if the task is on another engine too.
            _ => fs::remove_dir(&self.folder).or(Ok(())),
        }
    }

    /// The engine that the task was last on, if it has never been on this one.
    pub fn other_engine(&self) -> Option<String> {
        if self.path.exists() {
            return None;
        }
        let read = |entry: io::Result<fs::DirEntry>| fs::read(entry.ok()?.path()).ok();
        let records =
            fs::read_dir(&self.folder).ok()?.filter_map(|it| TaskRecord::parse(&read(it)?));
        records.filter(|it| it.engine.is_some()).max_by_key(|it| it.saved)?.engine
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::Field;

    const VERSION_1: &str = r#"{"version":1,"saved":"2026-01-01T00:00:00Z","engine":"unix:///a",
        "container":"abc","spec":{"network":"none"},"sticky":["network"],"retention_seconds":9,
        "pending":{"recipe":{"spec":{"image":"i"}},"purge":true}}"#;

    fn stored(json: &str) -> (tempfile::TempDir, TaskFile) {
        let data = tempfile::tempdir().unwrap();
        let file = TaskFile::new(data.path(), "name", "unix:///a");
        fs::create_dir_all(&file.folder).unwrap();
        fs::write(&file.path, json).unwrap();
        (data, file)
    }

    #[test]
    fn a_version_1_record_is_read_whole_and_leads_back_to_its_engine() {
        let (data, file) = stored(VERSION_1);
        let record = file.read().unwrap().unwrap();
        assert_eq!((&*record.container, &*record.recipe.spec.network), ("abc", "none"));
        assert_eq!(record.recipe.sticky, [Field::Network].into());
        assert_eq!(record.recipe.retention_seconds, Some(9));
        assert!(record.pending.is_some_and(|it| it.purge && it.recipe.spec.image == "i"));

        assert_eq!(file.other_engine(), None);
        let elsewhere = TaskFile::new(data.path(), "name", "unix:///b");
        assert_eq!(elsewhere.other_engine().as_deref(), Some("unix:///a"));
    }

    #[test]
    fn a_damaged_or_later_record_is_never_taken_for_none() {
        for json in [&VERSION_1[..40], &VERSION_1.replace(r#""version":1"#, r#""version":2"#)] {
            assert!(stored(json).1.read().unwrap_err().hint().unwrap().contains("staybox rm"));
        }
    }
}
