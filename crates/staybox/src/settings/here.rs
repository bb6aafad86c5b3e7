//! `--here`: the task for the current repository.

use std::path::{Path, PathBuf};

use staybox_protocol::layout::WORKSPACE;

use super::host::Host;
use super::mount;
use super::problem::{Checked, Problem, quoted};
use crate::model::identity::short_hash;
use crate::model::spec::{Mount, MountOrigin};

pub(super) struct Here {
    /// The folder's name, and a hash that tells it from others of that name.
    pub task: String,
    pub mount: Mount,
    pub start_directory: PathBuf,
}

impl Here {
    pub fn find(host: &Host) -> Checked<Self> {
        let current = mount::real_path(host.current_directory()?);
        let home = mount::real_path(&host.home());
        let root = repository_root(&current, &home).unwrap_or(&current);
        let name = root.file_name().filter(|_| !home.starts_with(root)).ok_or_else(|| {
            Problem::new(
                format!("{} holds all of your home", quoted(&root.to_string_lossy())),
                "change to your project's folder, or leave out --here and use --mount or \
                 `staybox cp`",
            )
        })?;
        let (target, origin) = (WORKSPACE.to_owned(), MountOrigin::Here);
        let source = mount::path_text(root.to_owned())?;
        let below = current.components().skip(root.components().count());
        Ok(Self {
            task: format!("{}-{}", name.to_string_lossy(), short_hash(&[&source], 4)),
            start_directory: Path::new(WORKSPACE).components().chain(below).collect(),
            mount: Mount { source, target, origin, ..Mount::default() },
        })
    }
}

/// It stops short of `home`: a repository of dotfiles must not put all that into a sandbox.
pub(super) fn repository_root<'a>(folder: &'a Path, home: &Path) -> Option<&'a Path> {
    folder.ancestors().take_while(|it| !home.starts_with(it)).find(|it| it.join(".git").exists())
}
