//! Sessions on disk: a file for each, with a version byte, the name and the state.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use staybox_protocol::{decode, encode};

use super::hash::hash;
use super::state::State;
use crate::sys::{regular, storage};

const KIND: &str = "sessions";
const VERSION: u8 = 1;
/// Beyond this, the one that was used longest ago is forgotten.
const MOST_SESSIONS: usize = 256;

/// Where one user's session of one name is kept.
pub struct Slot {
    name: String,
    path: PathBuf,
}

impl Slot {
    pub fn new(uid: u32, name: String) -> Self {
        let path = storage::directory(KIND).join(format!("{uid}-{:032x}", hash(name.as_bytes())));
        Self { name, path }
    }

    /// A session that was never saved is empty. One that cannot be read is deleted.
    pub fn load(&self) -> io::Result<State> {
        let file = match regular::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(State::default()),
            opened => opened?,
        };
        let bytes = regular::read(&file)?;
        let _ = file.set_modified(SystemTime::now());
        match bytes.strip_prefix(&[VERSION]).map(decode::<(String, State)>) {
            Some(Ok((name, state))) if name == self.name => Ok(state),
            _ => {
                fs::remove_file(&self.path)?;
                Err(io::Error::other("its state is damaged, or from another version of staybox"))
            }
        }
    }

    /// Replaces the session whole, or not at all.
    pub fn save(&self, state: &State) -> io::Result<()> {
        let (directory, is_new) = (storage::directory(KIND), !self.path.exists());
        if is_new {
            storage::create(&directory)?;
        }
        // Nothing else runs between these steps, so one name for drafts is enough.
        let draft = directory.join("draft");
        let bytes = [&[VERSION], encode(&(&self.name, state)).as_slice()].concat();
        let written = regular::create(&draft).and_then(|mut file| file.write_all(&bytes));
        let saved = written.and_then(|()| fs::rename(&draft, &self.path));
        saved.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        if is_new {
            forget_the_oldest(&directory);
        }
        Ok(())
    }
}

fn forget_the_oldest(directory: &Path) {
    let mut entries: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().collect();
    let excess = entries.len().saturating_sub(MOST_SESSIONS);
    if excess > 0 {
        entries.sort_by_cached_key(|entry| entry.metadata().and_then(|it| it.modified()).ok());
        entries[..excess].iter().for_each(|entry| drop(fs::remove_file(entry.path())));
    }
}
