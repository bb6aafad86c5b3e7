//! Workspaces and named volumes: plain directories, which outlive their containers.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use staybox_image::Scratch;

use super::failure::AtPath;
use super::store::{Lock, Store, if_present, read_json, write_json};
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::container::{Labels, Workspace};

const LABELS: &str = "labels.json";

impl Store {
    pub fn volume_files(&self, name: &str) -> PathBuf {
        self.part("workspaces").join(name).join("files")
    }

    /// Makes whatever of it is missing. The lock keeps it until its container is there.
    pub fn make_volume(&self, _: &Lock, name: &str, labels: &Labels) -> Result<()> {
        let files = self.volume_files(name);
        if !files.exists() {
            make_directory(&files).at("make", &files)?;
        }
        let path = files.with_file_name(LABELS);
        match read_json::<Labels>(&path)? {
            Some(_) => Ok(()),
            None => write_json(&path, labels),
        }
    }

    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        let read = |name: String| {
            let labels = read_json(&self.volume_files(&name).with_file_name(LABELS))?;
            Ok(Workspace { name, labels: labels.unwrap_or_default() })
        };
        self.entries("workspaces")?.into_iter().map(read).collect()
    }

    pub fn remove_workspace(&self, name: &str) -> Result<bool> {
        let directory = self.part("workspaces").join(name);
        if !directory.exists() {
            return Ok(false);
        }
        let lock = self.lock()?;
        let records = self.records()?;
        if let Some(user) = records.iter().find(|it| it.volumes.iter().any(|used| used == name)) {
            let message = format!("the container {} uses the workspace {name}", user.name);
            return Err(Error::new(ErrorKind::Busy, message).with_hint("remove that one first"));
        }
        let discarded = if_present(Scratch::discard(&self.part("scratch"), &directory));
        drop(lock);
        let Some(doomed) = discarded.at("delete", &directory)? else { return Ok(false) };
        staybox_image::UserNamespace::remove(self, &doomed).at("delete", &directory).and(Ok(true))
    }
}

/// As an image's own directories are, whatever the caller's umask.
pub(super) fn make_directory(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}
