//! The key `from`. The file itself is read only as a container is created.

use std::path::Path;

use super::here::repository_root;
use super::host::Host;
use super::mount::{links_in, path_text, real_path};
use super::problem::{Checked, Problem, quoted};

pub(super) const DEV_CONTAINER_FOLDER: &str = ".devcontainer";

/// The real path of what the user named. A sandbox that could write to the project may have put
/// a symlink there, to pass another project off as this one.
pub(super) fn named(text: &str, host: &Host, base: Option<&Path>) -> Checked<String> {
    let path = host.absolute(text.as_ref(), base)?;
    let (real, home) = (real_path(&path), real_path(&host.home()));
    for link in links_in(&path) {
        let folder = workspace_of(&link);
        let project = repository_root(folder, &home).unwrap_or(folder);
        if !home.starts_with(project) && !real.starts_with(project) {
            return Err(Problem::new(
                format!(
                    "{} is a symlink that leads out of its project",
                    quoted(&link.to_string_lossy())
                ),
                format!("if you made that link, name {} instead", quoted(&real.to_string_lossy())),
            ));
        }
    }
    path_text(real)
}

/// The folder that holds `file`, or that holds the `.devcontainer` that it is in.
pub(super) fn workspace_of(file: &Path) -> &Path {
    let mut folders = file.ancestors().skip(1).take(2);
    let special = folders.find(|it| it.ends_with(DEV_CONTAINER_FOLDER));
    let inner = special.unwrap_or(file);
    inner.parent().unwrap_or(inner)
}
