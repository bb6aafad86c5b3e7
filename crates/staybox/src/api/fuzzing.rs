//! The way to a parser that otherwise runs only as a container is created.

use std::path::{Path, PathBuf};

use crate::model::spec::Spec;
use crate::model::spec::project::Project;
use crate::settings::project::{Grants, read};

/// What a project's file would have mounted or built from, unless it is refused.
#[doc(hidden)]
pub fn host_paths_of(file: &Path, home: &Path) -> Option<Vec<PathBuf>> {
    let project = Project { path: file.to_str()?.to_owned(), ..Project::default() };
    let found = read(&project, Grants { spec: &Spec::default(), variables: &[], home }).ok()?;
    let sources = found.mounts.into_iter().map(|mount| PathBuf::from(mount.source));
    let built = found.build.into_iter().flat_map(|build| [build.context, build.dockerfile]);
    Some(sources.filter(|source| source.is_absolute()).chain(built).collect())
}
