//! Pure: the mounts that follow from those that were asked for.

use std::path::{Path, PathBuf};

use crate::model::spec::{Mount, MountOrigin};

/// A project at one of these paths would hide the image's own.
const SYSTEM_FOLDERS: &[&str] = &[
    "/bin",
    "/etc",
    "/home",
    "/lib",
    "/lib64",
    "/opt",
    "/root",
    "/run",
    "/sbin",
    "/tmp",
    "/usr",
    "/usr/bin",
    "/usr/lib",
    "/usr/local",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/share",
    "/var",
    "/var/lib",
    "/var/tmp",
];
/// Nothing can be mounted beneath these.
const KERNEL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

pub(crate) fn derived(source: &Path, target: &Path, read_only: bool) -> Mount {
    let [source, target] = [source, target].map(|path| path.display().to_string());
    let origin = MountOrigin::Derived;
    Mount { source, target, read_only, origin, incidental: true, ..Mount::default() }
}

/// The mount through which `target` is reached.
pub(crate) fn innermost<'a>(mounts: &'a [Mount], target: &Path) -> Option<&'a Mount> {
    mounts.iter().filter(|it| target.starts_with(&it.target)).max_by_key(|it| it.target.len())
}

/// The path on the host that `target` is, by way of `mount`.
fn behind(mount: &Mount, target: &Path) -> Option<PathBuf> {
    let below = target.strip_prefix(&mount.target).ok().filter(|_| mount.is_host_path())?;
    Some(Path::new(&mount.source).components().chain(below.components()).collect())
}

/// Each place in the sandbox at which a mount of a folder above `path` shows it, with that mount.
fn views(mounts: &[Mount], path: &Path) -> Vec<(Mount, PathBuf)> {
    let view = |mount: &Mount| {
        let below = path.strip_prefix(&mount.source).ok().filter(|it| it.file_name().is_some())?;
        let target = Path::new(&mount.target).join(below);
        (innermost(mounts, &target) == Some(mount)).then(|| (mount.clone(), target))
    };
    mounts.iter().filter_map(view).collect()
}

/// Shows a folder at the path that it has on the host. Returns whether it is there.
pub(crate) fn at_host_path(mounts: &mut Vec<Mount>, folder: &Path) -> bool {
    if let Some(mount) = innermost(mounts, folder) {
        return behind(mount, folder).is_some_and(|it| it == folder);
    }
    let is_in_the_way =
        |it: &Mount| Path::new(&it.target).starts_with(folder) && it.source != it.target;
    let is_free = !SYSTEM_FOLDERS.iter().any(|system| folder == Path::new(system))
        && !KERNEL_FOLDERS.iter().any(|kernel| folder.starts_with(kernel))
        && !mounts.iter().any(is_in_the_way);
    mounts.extend(is_free.then(|| derived(folder, folder, false)));
    is_free
}

/// Repeats each mount that the user laid over a part of a folder, wherever else that folder is
/// shown. Otherwise a second view would be a way round it.
pub(crate) fn repeat_nested(mounts: &mut Vec<Mount>) {
    let given: Vec<_> = mounts.iter().filter(|it| it.origin.is_asked_for()).cloned().collect();
    for inner in &given {
        let target = Path::new(&inner.target);
        let outer = target.parent().and_then(|parent| innermost(&given, parent));
        let Some(covered) = outer.and_then(|outer| behind(outer, target)) else { continue };
        for (view, target) in views(mounts, &covered) {
            if !view.origin.is_asked_for() {
                mounts.push(derived(inner.source.as_ref(), &target, inner.read_only));
            }
        }
    }
}

/// Makes `path` read-only wherever it could be written, but for `exception` beneath it.
pub(crate) fn make_read_only(mounts: &mut Vec<Mount>, path: &Path, exception: Option<&Path>) {
    for (_, target) in views(mounts, path).into_iter().filter(|it| !it.0.read_only) {
        mounts.push(derived(path, &target, true));
        if let Some(exception) = exception
            && let Ok(below) = exception.strip_prefix(path)
        {
            mounts.push(derived(exception, &target.join(below), false));
        }
    }
}

/// Puts `cover`, read-only, over `path` wherever that could be written, or wherever it is shown
/// if the two differ. The folders on the way become mounts too, since a mount cannot be renamed:
/// otherwise the sandbox could move the guarded path aside, and make its own.
pub(crate) fn guard(mounts: &mut Vec<Mount>, path: &Path, cover: &Path) {
    for (view, target) in views(mounts, path) {
        if !view.read_only {
            let folders = path.ancestors().zip(target.ancestors()).skip(1);
            let between = folders.take_while(|(folder, _)| *folder != Path::new(&view.source));
            mounts.extend(between.map(|(folder, target)| derived(folder, target, false)));
        }
        if !view.read_only || cover != path {
            mounts.push(Mount { origin: MountOrigin::Guard, ..derived(cover, &target, true) });
        }
    }
}

/// The mounts that give the sandbox something: not the guards, nor a second view of a folder.
pub(crate) fn worth_showing(mounts: &[Mount]) -> impl Iterator<Item = &Mount> {
    mounts.iter().filter(|mount| match mount.origin {
        MountOrigin::Guard => false,
        MountOrigin::Derived => {
            let holds = |it: &Mount| match it.origin {
                MountOrigin::Derived if it.source == mount.source => false,
                _ => Path::new(&mount.source).starts_with(&it.source),
            };
            mount.source == mount.target && !mounts.iter().any(holds)
        }
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(flags: &[&str]) -> Vec<Mount> {
        let mount = |flag: &&str| {
            let parts: Vec<_> = flag.split(':').collect();
            let (source, target, read_only) = (parts[0].into(), parts[1].into(), parts.len() > 2);
            Mount { source, target, read_only, ..Mount::default() }
        };
        flags.iter().map(mount).collect()
    }

    fn added(flags: &[&str], change: impl FnOnce(&mut Vec<Mount>)) -> Vec<String> {
        let mut mounts = given(flags);
        change(&mut mounts);
        mounts[flags.len()..].iter().map(Mount::to_flag).collect()
    }

    #[test]
    fn a_project_is_at_its_host_path_unless_that_would_hide_or_litter_something() {
        let show = |flags, folder: &str| {
            let mut is_there = false;
            let added = added(flags, |it| is_there = at_host_path(it, folder.as_ref()));
            (is_there, added.concat())
        };
        assert_eq!(show(&["/a/b:/workspace"], "/a/b"), (true, "/a/b:/a/b".into()));
        assert_eq!(show(&["/workspace:/workspace"], "/workspace"), (true, "".into()));
        assert_eq!(show(&["/a:/a"], "/a/b"), (true, "".into()));
        assert_eq!(show(&["/workspace/b:/workspace"], "/workspace/b"), (false, "".into()));
        assert_eq!(show(&["/x:/a/b/cache"], "/a/b"), (false, "".into()));
        assert_eq!(show(&[], "/usr/local"), (false, "".into()));
        assert_eq!(show(&[], "/dev/shm/b"), (false, "".into()));
    }

    #[test]
    fn a_second_view_is_no_way_round_a_nested_mount() {
        let flags =
            ["/p:/workspace", "/p/.git:/workspace/.git:ro", "/empty:/workspace/keys", "/x:/x"];
        let repeated = added(&flags, |mounts| {
            at_host_path(mounts, "/p".as_ref());
            repeat_nested(mounts);
        });
        assert_eq!(repeated, ["/p:/p", "/p/.git:/p/.git:ro", "/empty:/p/keys"]);
    }

    #[test]
    fn a_guard_pins_the_folders_above_it_in_each_view() {
        let guarded = added(&["/h:/m", "/h:/r:ro", "/h/a/b:/other"], |mounts| {
            guard(mounts, "/h/a/config".as_ref(), "/h/a/config".as_ref());
            guard(mounts, "/h/a/state".as_ref(), "/empty".as_ref());
        });
        let expected = [
            "/h/a:/m/a",
            "/h/a/config:/m/a/config:ro",
            "/empty:/r/a/state:ro",
            "/empty:/m/a/state:ro",
        ];
        assert_eq!(guarded, expected);
    }
}
