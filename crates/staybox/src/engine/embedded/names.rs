//! Containers' records, and which container has a name.
//!
//! The record is the truth. A link in `names` only finds it, and counts for nothing unless the
//! record agrees. So the link is written first and deleted last, and a kill between is harmless.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use staybox_image::Image;

use super::failure::AtPath;
use super::store::{Lock, Store, if_present, read_json, write_json};
use crate::base::error::Result;
use crate::model::container::Labels;
use crate::model::spec::Mount;

pub(super) const RECORD: &str = "container.json";

/// What the library knows of a container, beside the monitor's configuration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub id: String,
    pub name: String,
    pub labels: Labels,
    pub created: Timestamp,
    /// The name by which it was asked for.
    pub image: String,
    pub image_id: String,
    /// The layers that it keeps from being deleted.
    pub layers: Vec<String>,
    /// What it is made from, for its snapshots to be made from too.
    pub system: Option<System>,
    /// The workspaces and named volumes that it keeps from being deleted.
    pub volumes: Vec<String>,
    pub mounts: Vec<Mount>,
    pub network: String,
    pub ephemeral: bool,
    /// What a newer staybox added, which a rename must keep.
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, serde_json::Value>,
}

/// All that a container's files and defaults come from. It keeps its layers from being deleted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct System {
    /// As it was, with a project's variables.
    pub image: Image,
    /// The saved layers above it, from the lowest.
    pub layers: Vec<String>,
}

impl Store {
    pub fn record(&self, id: &str) -> Result<Option<Record>> {
        read_json(&self.directory(id).path().join(RECORD))
    }

    pub fn records(&self) -> Result<Vec<Record>> {
        self.entries("containers")?.iter().filter_map(|id| self.record(id).transpose()).collect()
    }

    /// The container that has this name.
    pub fn holder(&self, name: &str) -> Result<Option<Record>> {
        let link = self.link(name);
        let Some(id) = if_present(fs::read_link(&link)).at("read", &link)? else { return Ok(None) };
        Ok(self.record(&id.to_string_lossy())?.filter(|record| record.name == name))
    }

    /// Points a name at a container that is about to have it, unless another has it.
    pub fn reserve(&self, _: &Lock, name: &str, id: &str) -> Result<bool> {
        if self.holder(name)?.is_some() {
            return Ok(false);
        }
        let link = self.link(name);
        if_present(fs::remove_file(&link)).at("delete", &link)?;
        std::os::unix::fs::symlink(id, &link).at("make", &link).and(Ok(true))
    }

    /// Deletes a name's link, unless a container has that name.
    pub fn release(&self, name: &str) -> Result<()> {
        let link = self.link(name);
        if link.is_symlink() {
            let _lock = self.lock()?;
            if self.holder(name)?.is_none() {
                if_present(fs::remove_file(&link)).at("delete", &link)?;
            }
        }
        Ok(())
    }

    /// Returns whether it did.
    pub fn rename(&self, id: &str, name: &str) -> Result<bool> {
        let lock = self.lock()?;
        let Some(mut record) = self.record(id)? else { return Ok(false) };
        if !self.reserve(&lock, name, id)? {
            return Ok(false);
        }
        let old = std::mem::replace(&mut record.name, name.to_owned());
        let written = write_json(&self.directory(id).path().join(RECORD), &record);
        drop(lock);
        match written {
            Ok(()) => self.release(&old).and(Ok(true)),
            // A removal does not wait for the lock.
            Err(_) if self.record(id)?.is_none() => self.release(name).and(Ok(false)),
            Err(error) => Err(error),
        }
    }

    fn link(&self, name: &str) -> PathBuf {
        self.part("names").join(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store_with(root: &tempfile::TempDir, containers: &[(&str, &str)]) -> Store {
        let store = Store::new(root.path().into());
        store.prepare().unwrap();
        for (id, name) in containers {
            assert!(store.reserve(&store.lock().unwrap(), name, id).unwrap());
            let directory = store.directory(id);
            fs::create_dir(directory.path()).unwrap();
            let json = format!(r#"{{"id": "{id}", "name": "{name}", "from_the_future": 1}}"#);
            fs::write(directory.path().join(RECORD), json).unwrap();
        }
        store
    }

    #[test]
    fn a_name_has_one_holder_and_a_rename_frees_it() {
        let root = tempfile::tempdir().unwrap();
        let store = store_with(&root, &[("1", "a"), ("2", "b")]);
        assert!(!store.rename("1", "b").unwrap() && !store.rename("3", "c").unwrap());

        assert!(store.rename("2", "c").unwrap() && store.rename("1", "b").unwrap());

        let holder = store.holder("b").unwrap().unwrap();
        assert_eq!((&*holder.id, &holder.unknown["from_the_future"]), ("1", &1.into()));
        assert_eq!(store.entries("names").unwrap().len(), 2);
    }

    #[test]
    fn a_link_left_by_a_kill_or_a_power_cut_holds_no_name() {
        let root = tempfile::tempdir().unwrap();
        let store = store_with(&root, &[("1", "kept"), ("2", "cut")]);
        fs::write(store.directory("2").path().join(RECORD), [0; 9]).unwrap();
        let lock = store.lock().unwrap();
        assert!(store.reserve(&lock, "half-made", "3").unwrap());
        assert!(store.reserve(&lock, "half-renamed", "1").unwrap());

        for name in ["cut", "half-made", "half-renamed"] {
            assert!(store.holder(name).unwrap().is_none());
            assert!(store.reserve(&lock, name, "4").unwrap());
        }
        assert!(!store.reserve(&lock, "kept", "4").unwrap());
    }
}
