//! The files that a login shell reads, and what is remembered of reading them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio::sync::Mutex;

use super::defaults::Environment;

const SYSTEM_FILES: [&str; 2] = ["/etc/profile", "/etc/bash.bashrc"];
const SYSTEM_DIRECTORY: &str = "/etc/profile.d";
const HOME_FILES: [&str; 4] = [".bash_profile", ".bash_login", ".profile", ".bashrc"];
const MOST_IN_DIRECTORY: usize = 256;
const MOST_USERS: usize = 32;

/// The files in which an installer adds its lines. They may not exist.
pub fn additions(home: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(SYSTEM_DIRECTORY).into_iter().flatten().flatten();
    let own = HOME_FILES.map(|name| home.join(name));
    own.into_iter().chain(entries.take(MOST_IN_DIRECTORY).map(|it| it.path()))
}

/// It differs once a file has been written, touched, made or removed.
type Fingerprint = BTreeMap<PathBuf, (u64, u64, i64, i64)>;

fn fingerprint(home: &Path) -> Fingerprint {
    let stamp = |path: PathBuf| {
        let found = fs::metadata(&path).ok()?;
        Some((path, (found.ino(), found.len(), found.ctime(), found.ctime_nsec())))
    };
    additions(home).chain(SYSTEM_FILES.map(PathBuf::from)).filter_map(stamp).collect()
}

/// A login shell's variables, or why there are none.
pub type Outcome = Result<Environment, String>;

/// The last login of each user.
#[derive(Default)]
pub struct Logins(Mutex<BTreeMap<u32, (Fingerprint, Outcome)>>);

impl Logins {
    /// The remembered outcome if the files are unchanged, or else that of `log_in`. Commands that
    /// come meanwhile wait for it. An error is a shell that did not start, which may pass.
    pub(super) async fn current<E>(
        &self,
        uid: u32,
        home: &Path,
        log_in: impl Future<Output = Result<Outcome, E>>,
    ) -> Result<Outcome, E> {
        let mut known = self.0.lock().await;
        let now = fingerprint(home);
        if let Some((_, outcome)) = known.get(&uid).filter(|(then, _)| *then == now) {
            return Ok(outcome.clone());
        }
        let outcome = log_in.await?;
        if known.len() >= MOST_USERS {
            known.clear();
        }
        known.insert(uid, (now, outcome.clone()));
        Ok(outcome)
    }
}
