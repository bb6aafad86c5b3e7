//! Keeps a sandbox from staybox's own files, which say what every sandbox is given.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::spec::Mount;
use crate::rules::mounts::guard;
use crate::settings::{Settings, links_in, real_path};

/// In the state directory. It covers that, since even a read-only socket leads to its guest.
const EMPTY: &str = "empty";
/// What staybox keeps in the data directory.
const DATA: [&str; 3] = ["tasks", "job-ids.v1", "embedded"];

pub(super) fn protect(settings: &Settings, mounts: &mut Vec<Mount>) -> Result<()> {
    let writable: Vec<PathBuf> = mounts
        .iter()
        .filter(|it| !it.read_only && it.is_host_path())
        .map(|it| it.source.clone().into())
        .collect();
    let [config, state, data] =
        [&settings.config_file, &settings.state_directory, &settings.data_directory]
            .map(|it| real_path(it));
    let data_parts = DATA.map(|name| data.join(name));
    let is_own = |path: &Path| {
        [&config, &state].into_iter().chain(&data_parts).any(|own| path.starts_with(own))
    };
    if let Some(source) = writable.iter().find(|source| is_own(source)) {
        return Err(refusal(source, "it is staybox's own"));
    }

    // A guard on the folder lasts when an editor replaces the file.
    let folder = settings.config_file.parent().map(real_path).unwrap_or_default();
    let is_guarded =
        |path: &Path| is_own(path) || (path.starts_with(&folder) && !writable.contains(&folder));
    let named = [&settings.config_file, &settings.state_directory, &settings.data_directory];
    for link in named.into_iter().flat_map(|path| links_in(path)).filter(|link| !is_guarded(link)) {
        if let Some(source) = writable.iter().find(|source| link.starts_with(source)) {
            let cause =
                format!("staybox finds its own files through the symlink {}", link.display());
            return Err(refusal(source, &cause));
        }
    }
    let empty = state.join(EMPTY);
    let others = [&folder, &config, &data].into_iter().chain(&data_parts).map(|path| (path, path));
    for (path, cover) in [(&state, &empty)].into_iter().chain(others) {
        let mut guarded = mounts.clone();
        guard(&mut guarded, path, cover);
        if guarded.len() > mounts.len() && provide(settings, cover) {
            *mounts = guarded;
        } else if guarded.len() > mounts.len() && writable.iter().any(|it| path.starts_with(it)) {
            return Err(refusal(
                path,
                "it is staybox's own, and cannot be made in order to be guarded",
            ));
        }
    }
    Ok(())
}

/// Makes one of staybox's own paths if it is missing: the sandbox must not be the one to do so.
/// Returns whether it is there.
pub(super) fn provide(settings: &Settings, path: &Path) -> bool {
    let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    if path == real_path(&settings.config_file) {
        let _ = path.parent().map(make);
        let _ = File::create_new(path);
    } else {
        let _ = make(path);
    }
    path.exists()
}

fn refusal(source: &Path, cause: &str) -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        printable(&format!("cannot mount {} writable", source.display())),
    )
    .caused_by(printable(cause))
    .with_hint("add `:ro` to the mount, or mount only the folders that the sandbox needs")
}
