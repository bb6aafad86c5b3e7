//! The last look at the sources of mounts, which the engine resolves anew at every start.

use std::path::Path;

use super::mount_points;
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::lifecycle::context::Context;
use crate::model::spec::{Mount, Spec};
use crate::settings::real_path;

/// Makes the folders that are ours to make, and fails on any source that is not as recorded.
pub(crate) async fn check_mounts(context: &Context, spec: &Spec) -> Result<()> {
    for folder in &context.settings.own_folders {
        std::fs::create_dir_all(folder)
            .map_err(|cause| Error::io(format!("cannot create {}", folder.display()), cause))?;
    }
    match spec.mounts.iter().filter(|mount| mount.is_host_path()).find_map(fault) {
        Some(error) if context.engine.describe().await?.local => return Err(error),
        None if mount_points::nested(&spec.mounts).next().is_some()
            && context.engine.describe().await?.local =>
        {
            mount_points::make(&spec.mounts);
        }
        _ => {}
    }
    Ok(())
}

fn fault(mount: &Mount) -> Option<Error> {
    let source = Path::new(&mount.source);
    let real = real_path(source);
    let (cause, fix) = if real != source {
        // A source is recorded with no link in it. The sandbox may have planted this one.
        let real = printable(&real.to_string_lossy());
        (format!("a symlink now leads it to {real}"), "put it back")
    } else if matches!(source.try_exists(), Ok(false)) {
        // Some engines would create it, owned by root. One that we may not look at is theirs to try.
        ("it does not exist".to_owned(), "create it")
    } else {
        return None;
    };
    let message = format!("cannot mount {}", printable(&mount.source));
    let hint = format!("{fix}, or correct the mount; `staybox rm` forgets one that a flag gave");
    Some(Error::new(ErrorKind::InvalidInput, message).caused_by(cause).with_hint(hint))
}
