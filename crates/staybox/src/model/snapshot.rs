//! Snapshots, and what is told of them.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::identity::Identity;
use super::spec::project::Project;

const VERSION: u32 = 1;
/// The name of what a restore has replaced.
pub(crate) const BEFORE_RESTORE: &str = "before-restore";

/// A task's files, as they were at one instant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its name, which is unique within its task.
    pub name: String,
    /// Seconds since it was saved, on the engine's clock.
    pub age_seconds: u64,
    /// The space that saving it took. It shares the rest with its image and earlier snapshots.
    pub size_bytes: u64,
    /// Whether it has the files outside `/workspace`. It does not if there was no container, or
    /// on Kubernetes.
    pub system: bool,
    /// Whether it has `/workspace`. It does not if that was a mount.
    pub workspace: bool,
}

/// A path that differs from a snapshot's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// How it differs.
    pub kind: ChangeKind,
    /// Absolute, in the sandbox. Where it is serialised, invalid UTF-8 is replaced.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
}

/// The kinds of [`Change`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// The snapshot has no such path.
    Added,
    /// Its kind, content, mode, owner or extended attributes differ.
    Changed,
    /// Only the snapshot has it.
    Deleted,
}

impl ChangeKind {
    /// `A`, `M` or `D`, as Git has them.
    pub fn letter(self) -> char {
        match self {
            Self::Added => 'A',
            Self::Changed => 'M',
            Self::Deleted => 'D',
        }
    }
}

fn lossy<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// The space that a task takes on its engine. A figure is absent where it cannot be told quickly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DiskUse {
    /// What its container has written outside `/workspace`.
    pub system_bytes: Option<u64>,
    /// Its own workspace. A mounted folder is not counted.
    pub workspace_bytes: Option<u64>,
    /// The sum of its snapshots' sizes.
    pub snapshot_bytes: u64,
}

/// What an engine keeps with a snapshot. This is a stored format, and never changes once written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SnapshotRecord {
    pub version: u32,
    /// Unique for all time, unlike the name.
    pub id: u64,
    /// Of several with one name, the latest has it.
    pub name: String,
    pub identity: Identity,
    pub created: Timestamp,
    /// Absent if the task had no container, or its engine saves no system.
    pub system: Option<Ancestry>,
    /// The space that its workspace added. Absent if it has none.
    pub workspace_bytes: Option<u64>,
}

/// What a system was first made from, as a spec and a container tell it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ancestry {
    pub image: String,
    pub image_id: Option<String>,
    pub platform: Option<String>,
    pub project: Option<Project>,
}

impl SnapshotRecord {
    pub fn new(id: u64, name: &str, identity: &Identity, created: Timestamp) -> Self {
        let (name, identity) = (name.to_owned(), identity.clone());
        Self { version: VERSION, id, name, identity, created, ..Self::default() }
    }

    /// One from a later version is left alone.
    pub fn is_understood(&self) -> bool {
        self.version == VERSION
    }

    /// For a container that takes its system, and its workspace too if that is asked.
    pub fn origin(&self, with_workspace: bool) -> Origin {
        Origin {
            task: self.identity.container_name(),
            snapshot: self.id,
            name: self.name.clone(),
            system: self.system.is_some(),
            workspace: with_workspace && self.workspace_bytes.is_some(),
            image_id: self.system.as_ref().and_then(|it| it.image_id.clone()),
            undo: None,
        }
    }
}

/// A snapshot, as an engine lists it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Saved {
    pub record: SnapshotRecord,
    /// A draft serves one operation, and no user sees it.
    pub is_draft: bool,
    pub system_bytes: u64,
}

impl Saved {
    pub fn size_bytes(&self) -> u64 {
        self.system_bytes.saturating_add(self.record.workspace_bytes.unwrap_or(0))
    }
}

/// The snapshot that a container is made from. It is in the container's label, so this is a stored
/// format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Origin {
    /// The container name of the task that has the snapshot.
    pub task: String,
    pub snapshot: u64,
    /// Empty for a draft.
    pub name: String,
    /// Whether the snapshot's system takes the image's place.
    pub system: bool,
    /// Whether the workspace must be made equal to the snapshot's before the first start.
    pub workspace: bool,
    /// The image beneath that system.
    pub image_id: Option<String>,
    /// The snapshot of what a restore replaces.
    pub undo: Option<u64>,
}
