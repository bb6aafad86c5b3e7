//! The host's state directory. It only saves work: everything goes on without it.
//!
//! ```text
//! engine-<hash of its address>/
//!     swept-<hash of owner and profile>    its time of change is the last sweep's
//!     <container name>/
//!         lock
//!         memo.json
//!         link.sock                        the guest listens here
//!         shared/                          mounted read-only in the sandbox
//!             guest
//!             handoff.sock
//! ```

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use staybox_protocol::layout::MOUNTED_GUEST_NAME;

use super::files::{Durability, make_private, replace};
use super::locks::LockFile;
use crate::base::wait::Backoff;
use crate::model::identity::{Identity, short_hash};
use crate::model::recipe::Recipe;

/// How long to queue for a task's lock. After that both go ahead, and the engine decides.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

const MEMO_VERSION: u32 = 1;
const SHARED: &str = "shared";

/// What the host remembers of a task's latest container. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Memo {
    version: u32,
    pub id: String,
    /// As the container is now, with limits that were changed and flags that came later.
    #[serde(flatten, skip_deserializing)]
    pub recipe: Recipe,
    /// What the user `host` means on its engine.
    pub host_user: String,
    /// The guest's boot number, which shows that whoever answers on the link is this container.
    pub linked_boot: Option<u64>,
}

impl Memo {
    pub fn new(id: &str, recipe: Recipe, host_user: String) -> Self {
        Self { version: MEMO_VERSION, id: id.to_owned(), recipe, host_user, linked_boot: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct EngineDirectory(PathBuf);

impl EngineDirectory {
    pub fn build_lock(&self, inputs: &str) -> LockFile {
        LockFile(self.0.join(format!("build-{inputs}")))
    }

    pub fn new(state_directory: &Path, engine_address: &str) -> Self {
        Self(state_directory.join(format!("engine-{}", short_hash(&[engine_address], 4))))
    }

    pub fn task(&self, container_name: &str) -> TaskDirectory {
        TaskDirectory(self.0.join(container_name))
    }

    /// The names of the containers for which [`TaskDirectory::tidy`] would find work.
    pub fn untidy_containers(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let untidy = entries.filter(|entry| {
            let task = TaskDirectory(entry.path());
            task.0.is_dir() && (task.shared().exists() || !task.memo_file().exists())
        });
        untidy.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    fn sweep_stamp(&self, identity: &Identity) -> PathBuf {
        self.0.join(format!("swept-{}", short_hash(&[&identity.owner, &identity.profile], 8)))
    }

    pub fn time_since_sweep(&self, identity: &Identity) -> Option<Duration> {
        fs::metadata(self.sweep_stamp(identity)).ok()?.modified().ok()?.elapsed().ok()
    }

    pub fn note_sweep(&self, identity: &Identity) -> io::Result<()> {
        make_private(&self.0)?;
        File::create(self.sweep_stamp(identity))?.set_modified(SystemTime::now())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TaskDirectory(PathBuf);

/// Held until it is dropped, or its process dies.
pub(crate) struct TaskLock(File);

impl Drop for TaskLock {
    fn drop(&mut self) {
        // Closing is not enough if a forked child has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

impl TaskDirectory {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn link(&self) -> PathBuf {
        self.0.join("link.sock")
    }

    pub fn shared(&self) -> PathBuf {
        self.0.join(SHARED)
    }

    fn memo_file(&self) -> PathBuf {
        self.0.join("memo.json")
    }

    /// `None` if someone else holds it.
    pub fn try_lock(&self) -> io::Result<Option<TaskLock>> {
        make_private(&self.0)?;
        let file = File::create(self.0.join("lock"))?;
        match file.try_lock() {
            // Its last holder may have deleted it.
            Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(TaskLock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The lock, if it can be had in time.
    pub async fn lock(&self) -> Option<TaskLock> {
        let backoff = Backoff::new(LOCK_TIMEOUT);
        loop {
            match self.try_lock() {
                Ok(None) if backoff.pause().await => {}
                outcome => return outcome.ok().flatten(),
            }
        }
    }

    pub fn memo_time(&self) -> Option<Timestamp> {
        fs::metadata(self.memo_file()).ok()?.modified().ok()?.try_into().ok()
    }

    pub fn memo(&self) -> Option<Memo> {
        let json = fs::read(self.memo_file()).ok()?;
        // Two passes are quicker than the tree that serde builds for a flattened field.
        let recipe = serde_json::from_slice(&json).ok()?;
        let memo = Memo { recipe, ..serde_json::from_slice(&json).ok()? };
        (memo.version == MEMO_VERSION).then_some(memo)
    }

    pub fn save(&self, memo: &Memo) {
        let write =
            || replace(&self.memo_file(), &serde_json::to_vec(memo)?, 0o600, Durability::Cached);
        if let Err(error) = write() {
            tracing::debug!("cannot write {}: {error}", self.memo_file().display());
        }
    }

    /// Deletes what only a container has a use for. A memo stays, like the workspace.
    pub fn tidy(&self) {
        let _ = fs::remove_file(self.link());
        let _ = fs::remove_dir_all(self.shared());
        if !self.memo_file().exists() {
            self.forget();
        }
    }

    pub fn forget(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Makes a `shared` directory, with the guest in it unless the engine brings its own.
pub(crate) fn share(shared: &Path, engine_brings_guest: bool) -> io::Result<()> {
    match shared.to_str() {
        Some(_) if engine_brings_guest => make_private(shared),
        _ => share_guest(shared),
    }
}

/// Puts this build's guest into a `shared` directory, for a container to run.
pub(crate) fn share_guest(shared: &Path) -> io::Result<()> {
    make_private(shared)?;
    #[cfg(target_os = "linux")]
    if rustix::fs::statvfs(shared)?.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("its file system is mounted noexec"));
    }
    if shared.to_str().is_none() {
        return Err(io::Error::other("its path is not UTF-8"));
    }
    replace(
        &shared.join(MOUNTED_GUEST_NAME),
        crate::base::guest_binary::BINARY,
        0o755,
        Durability::Cached,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::Field;

    #[test]
    fn a_version_1_memo_is_read_and_outlives_its_container() {
        let home = tempfile::tempdir().unwrap();
        let task = EngineDirectory::new(home.path(), "unix:///var/run/docker.sock").task("name");
        share_guest(&task.shared()).unwrap();
        let json = r#"{"version":1,"id":"abc","spec":{"image":"i"},"sticky":["image"],
                       "host_user":"1:2","linked_boot":7}"#;
        fs::write(task.memo_file(), json).unwrap();

        task.tidy();

        let memo = task.memo().unwrap();
        assert_eq!((memo.id.as_str(), memo.linked_boot), ("abc", Some(7)));
        assert_eq!((memo.recipe.spec.image.as_str(), memo.host_user.as_str()), ("i", "1:2"));
        assert_eq!(memo.recipe.sticky, [Field::Image].into());
        assert!(!task.shared().exists());
    }

    #[test]
    fn the_lock_has_one_holder() {
        let home = tempfile::tempdir().unwrap();
        let task = EngineDirectory::new(home.path(), "engine").task("name");
        let held = task.try_lock().unwrap();
        assert!(held.is_some() && task.try_lock().unwrap().is_none());
        drop(held);
        assert!(task.try_lock().unwrap().is_some());
    }
}
