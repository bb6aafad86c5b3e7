//! The mounts that follow from those that were asked for, and the last look at their sources,
//! which the engine resolves anew at every start.

mod git;
mod own_files;
mod stale;

use std::path::Path;

pub(super) use self::git::links as git_links;
pub(crate) use self::stale::{is_gone, remount};
use super::mount_points;
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::lifecycle::context::Context;
use crate::model::spec::{Mount, MountOrigin, Spec};
use crate::rules::mounts::{at_host_path, repeat_nested};
use crate::settings::real_path;

/// Adds the mounts that make a project work, and those that guard what the others would expose.
pub(super) fn derive(context: &Context, mounts: &mut Vec<Mount>) -> Result<()> {
    if !mounts.iter().any(Mount::is_host_path) {
        return Ok(());
    }
    let here = mounts.iter().find(|mount| mount.origin == MountOrigin::Here);
    let root = here.map(|mount| std::path::PathBuf::from(&mount.source));
    let elsewhere = root.as_deref().and_then(|root| {
        let is_at_host_path = at_host_path(mounts, root);
        git::follow(mounts, root, is_at_host_path).unwrap_or_else(|reason| {
            let file = root.join(".git");
            context.notifier.warn(format!("Git cannot use {}: {reason}", file.display()));
            None
        })
    });
    repeat_nested(mounts);
    git::protect_worktrees(mounts, root.as_deref(), elsewhere.as_ref());
    own_files::protect(&context.settings, mounts)?;
    mounts.sort_by(|a, b| a.target.cmp(&b.target));
    Ok(())
}

/// Makes the folders that are ours to make, and fails on any source that is not as recorded.
pub(crate) async fn check_mounts(context: &Context, spec: &Spec) -> Result<()> {
    for folder in &context.settings.own_folders {
        std::fs::create_dir_all(folder)
            .map_err(|cause| Error::io(format!("cannot create {}", folder.display()), cause))?;
    }
    for Mount { source, origin, .. } in &spec.mounts {
        let source = Path::new(source);
        match origin {
            MountOrigin::Guard if real_path(source) == source => {
                own_files::provide(&context.settings, source)
            }
            MountOrigin::Derived => git::provide(source),
            _ => continue,
        };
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
    let hint = match mount.origin {
        MountOrigin::Derived => format!("{fix}, or let `staybox reset` choose the mounts anew"),
        _ => format!("{fix}, or correct the mount; `staybox rm` forgets one that a flag gave"),
    };
    Some(Error::new(ErrorKind::InvalidInput, message).caused_by(cause).with_hint(hint))
}
