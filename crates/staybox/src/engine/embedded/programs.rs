//! The monitor and the guest that this build carries, as files in the store. All of its sandboxes
//! run the same two files, and so share their memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use staybox_image::{Owner, UserNamespace};
use staybox_monitor::api::{Ids, Monitor, Ownership};

use super::store::{Store, write_once};
use crate::base::error::Result;
use crate::base::{guest_binary, monitor_binary};

/// Another build's programs are deleted at this age. If it is still in use, it writes them again.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

const GUEST: &str = concat!("guest-", env!("STAYBOX_GUEST_ID"));

impl Store {
    pub fn monitor(&self) -> Result<Monitor> {
        self.install(monitor_binary::NAME, monitor_binary::BINARY).map(Monitor::new)
    }

    pub fn guest(&self) -> Result<PathBuf> {
        self.install(GUEST, guest_binary::BINARY)
    }

    pub fn namespace(self: &Arc<Self>) -> Arc<dyn UserNamespace> {
        self.clone()
    }

    fn install(&self, name: &str, program: &[u8]) -> Result<PathBuf> {
        let (directory, path) = (self.part("programs"), self.part("programs").join(name));
        if path.exists() {
            return Ok(path);
        }
        self.prepare()?;
        write_once(&path, program, 0o755)?;
        let mut others = self.entries("programs")?;
        others.retain(|name| name != GUEST && name != monitor_binary::NAME);
        for other in others.iter().map(|name| directory.join(name)) {
            let age = other.metadata().and_then(|it| it.modified()).map(|time| time.elapsed());
            if matches!(age, Ok(Ok(age)) if age > KEPT_FOR) {
                let _ = fs::remove_file(other);
            }
        }
        Ok(path)
    }
}

impl UserNamespace for Store {
    fn has_many_ids(&self) -> bool {
        self.ids() != Ids::Single
    }

    fn set_owners(&self, root: &Path, owners: &[Owner]) -> io::Result<()> {
        let convert = |Owner { path, uid, gid, mode }| Ownership { path, uid, gid, mode };
        let owners: Vec<_> = owners.iter().cloned().map(convert).collect();
        self.as_its_root(|monitor| monitor.chown(self.ids(), root, &owners))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        // An empty directory needs no rights, and so no process.
        fs::remove_dir(path).or_else(|_| self.as_its_root(|it| it.delete(self.ids(), path)))
    }
}

impl Store {
    fn as_its_root(
        &self,
        job: impl FnOnce(Monitor) -> staybox_monitor::api::Result<()>,
    ) -> io::Result<()> {
        let monitor = self.monitor().map_err(|error| io::Error::other(error.with_cause()))?;
        job(monitor).map_err(|failure| match failure.hint {
            Some(hint) => io::Error::other(format!("{} ({hint})", failure.message)),
            None => io::Error::other(failure.message),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_written_once_and_old_builds_are_deleted() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::new(root.path().into());
        let [old, own, recent] = ["old", GUEST, "recent"].map(|it| store.install(it, b"").unwrap());
        for path in [&old, &own] {
            fs::File::open(path).unwrap().set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
        }

        let path = store.install("new", b"first").unwrap();
        store.install("new", b"second").unwrap();

        assert_eq!(fs::read(path).unwrap(), b"first");
        assert!(recent.exists() && own.exists() && !old.exists());
    }
}
