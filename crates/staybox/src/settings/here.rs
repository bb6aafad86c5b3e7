//! `--here`: the task for the current repository.

use std::path::{Path, PathBuf};

use staybox_protocol::layout::WORKSPACE;

use super::host::Host;
use super::mount;
use super::problem::{Checked, Problem};
use crate::model::identity::short_hash;
use crate::model::spec::Mount;

pub(super) struct Here {
    /// The folder's name, and a hash that tells it from others of that name.
    pub task: String,
    pub mount: Mount,
    pub start_directory: PathBuf,
}

impl Here {
    pub fn find(host: &Host) -> Checked<Self> {
        let current = mount::real_path(host.current_directory()?);
        // A repository of dotfiles must not put the whole home into the sandbox.
        let home = mount::real_path(&host.home());
        let root = current
            .ancestors()
            .take_while(|folder| !home.starts_with(folder))
            .find(|folder| folder.join(".git").exists())
            .unwrap_or(&current);
        let name = root.file_name().ok_or_else(|| {
            Problem::new("the current folder is `/`", "change to your project's folder")
        })?;
        let source = mount::path_text(root.to_owned())?;
        let below = current.components().skip(root.components().count());
        Ok(Self {
            task: format!("{}-{}", name.to_string_lossy(), short_hash(&[&source], 4)),
            start_directory: Path::new(WORKSPACE).components().chain(below).collect(),
            mount: Mount { source, target: WORKSPACE.to_owned(), ..Mount::default() },
        })
    }
}
