//! Reads the file that `from` names. An agent may have written it, so it can ask for nothing
//! beyond its project, unless the user's own settings grant that.

mod compose;
mod devcontainer;
mod locate;
mod reader;
mod run_args;
mod service;
mod substitution;
#[cfg(test)]
mod tests;
mod volumes;

use self::locate::{Kind, Located};
pub(crate) use self::reader::Grants;
use self::reader::Reader;
pub(crate) use self::substitution::with_container_variables;
use crate::base::error::Result;
use crate::model::definition::{Build, Definition};
use crate::model::spec::project::Project;

pub(crate) fn read(project: &Project, grants: Grants<'_>) -> Result<Definition> {
    let Located { kind, files, workspace, root } = Located::of(project.path.as_ref(), grants)?;
    let mut reader = Reader::new(&files[0], root, &project.skip, grants);
    match kind {
        Kind::DevContainer => devcontainer::read(&mut reader, &files[0], &workspace)?,
        Kind::Compose => compose::read(&mut reader, &files, None)?,
        Kind::Dockerfile => {
            let dockerfile = files[0].clone();
            let context = reader.base.clone();
            reader.found.build = Some(Build { context, dockerfile, ..Build::default() });
        }
    }
    reader.finish(project.has_own_image)
}
