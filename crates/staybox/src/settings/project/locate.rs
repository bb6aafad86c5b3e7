//! Finds the file that a path means, and the project that it belongs to.

use std::path::{Path, PathBuf};

use super::reader::Grants;
use crate::base::error::Result;
use crate::model::spec::MountOrigin;
use crate::settings::from::{DEV_CONTAINER_FOLDER, workspace_of};
use crate::settings::here::repository_root;
use crate::settings::mount::real_path;
use crate::settings::problem::invalid;

/// What is looked for in a folder, in this order.
const NAMES: [&str; 9] = [
    ".devcontainer/devcontainer.json",
    ".devcontainer.json",
    "devcontainer.json",
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
    "Dockerfile",
    "Containerfile",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    DevContainer,
    Compose,
    Dockerfile,
}

pub(super) struct Located {
    pub kind: Kind,
    /// The file, and then any that Compose would lay over it.
    pub files: Vec<PathBuf>,
    /// The folder that it describes.
    pub workspace: PathBuf,
    /// The project: all that the file may name.
    pub root: PathBuf,
}

impl Located {
    pub fn of(path: &Path, grants: Grants<'_>) -> Result<Self> {
        let refusal = |what: &str, hint| invalid(format!("{} {what}", path.display()), hint);
        if real_path(path) != path {
            return Err(refusal("has become a symlink", "put it back, or give --from again"));
        }
        let files = match path.is_dir() {
            true => in_folder(path)?,
            false if path.is_file() => vec![path.to_owned()],
            false => {
                let hint = "give --from a Dockerfile, a Compose file, a devcontainer.json, \
                            or a folder that holds one; `--from none` forgets it";
                return Err(refusal("is neither a file nor a folder", hint));
            }
        };
        let (kind, workspace) = (kind_of(&files[0]), workspace_of(&files[0]).to_owned());
        let here = grants.spec.mounts.iter().filter(|it| it.origin == MountOrigin::Here);
        let root = here
            .map(|mount| Path::new(&mount.source))
            .find(|source| workspace.starts_with(source))
            .or_else(|| repository_root(&workspace, grants.home))
            .unwrap_or(&workspace)
            .to_owned();
        Ok(Self { kind, files, workspace, root })
    }
}

fn kind_of(file: &Path) -> Kind {
    match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json" | "jsonc") => Kind::DevContainer,
        Some("yaml" | "yml") => Kind::Compose,
        _ => Kind::Dockerfile,
    }
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let usual = NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file());
    let variants = std::fs::read_dir(folder.join(DEV_CONTAINER_FOLDER)).into_iter().flatten();
    let variants = variants.flatten().map(|entry| entry.path().join("devcontainer.json"));
    let mut variants: Vec<_> = variants.filter(|path| path.is_file()).collect();
    variants.sort();
    match (usual, &variants[..]) {
        (Some(file), _) if kind_of(&file) == Kind::DevContainer => Ok(vec![file]),
        (_, [_]) => Ok(variants),
        (_, [first, ..]) => Err(invalid(
            format!("{} has {} dev containers", folder.display(), variants.len()),
            format!("name one, as in `--from {}`", first.display()),
        )),
        (Some(file), []) if kind_of(&file) == Kind::Compose => {
            let overrides = ["override.yaml", "override.yml"].map(|it| file.with_extension(it));
            Ok([file].into_iter().chain(overrides.into_iter().find(|it| it.is_file())).collect())
        }
        (Some(file), []) => Ok(vec![file]),
        (None, []) => Err(invalid(
            format!("{} holds no devcontainer.json, Compose file or Dockerfile", folder.display()),
            "name the file itself, or use --image",
        )),
    }
}
