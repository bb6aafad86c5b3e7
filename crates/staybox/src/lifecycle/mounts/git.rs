//! What Git needs besides the project's folder, and what it must be kept from.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, lchown};
use std::path::{Component, Path, PathBuf};

use staybox_protocol::layout::WORKSPACE;

use crate::model::spec::Mount;
use crate::rules::mounts::{at_host_path, derived, innermost, make_read_only};
use crate::settings::real_path;

/// Git links a submodule and its directory by relative paths, which lead nowhere from
/// `/workspace`. Beneath this, the two are laid out as they are on the host.
const MIRROR: &str = "/.staybox/git";
const WORKTREES: &str = "worktrees";
/// Git deletes `worktrees` when it is empty, which would undo the mount on it. It keeps a locked
/// entry, and lists none that names no work tree.
const PLACEHOLDER: &str = ".staybox";

/// The directories, outside a project, of a linked worktree or a submodule.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Elsewhere {
    /// The one that the project's `.git` file names.
    own: PathBuf,
    /// The one that holds the objects: `own`, or the main worktree's.
    common: PathBuf,
}

impl Elsewhere {
    /// The sandbox can rewrite the `.git` file, so it counts only if the far end points back.
    fn of(root: &Path) -> Option<Self> {
        let link = text(&root.join(".git"))?;
        let own = real_path(&root.join(link.strip_prefix("gitdir:")?.trim()));
        let leads_to = |path: &str, place: &Path| real_path(&own.join(path)) == place;
        // `commondir` is not asked: the sandbox can rewrite that too.
        let main = own.parent().filter(|it| it.ends_with(WORKTREES)).and_then(Path::parent);
        let common = match (main, text(&own.join("gitdir"))) {
            (Some(main), Some(back)) => leads_to(back.trim(), &root.join(".git")).then_some(main),
            _ => leads_to(&core_worktree(&text(&own.join("config"))?)?, root).then_some(&*own),
        }?;
        // A far end within the project could be the sandbox's own work.
        let is_sound = !own.starts_with(root) && is_repository(common) && own.to_str().is_some();
        is_sound.then(|| Self { common: common.to_owned(), own: own.clone() })
    }
}

/// Adds the mounts that Git needs in the project at `root`. Fails, with the reason, if it has a
/// `.git` file that cannot be followed.
pub(super) fn follow(
    mounts: &mut Vec<Mount>,
    root: &Path,
    is_at_host_path: bool,
) -> Result<Option<Elsewhere>, &'static str> {
    if !root.join(".git").is_file() {
        return Ok(None);
    }
    let found = Elsewhere::of(root).ok_or("the folder that it names does not point back to it")?;
    if !is_at_host_path || !at_host_path(mounts, &found.common) {
        return Err("the sandbox has another use for the paths in it");
    }
    let read_only = innermost(mounts, &found.common).is_some_and(|it| it.read_only);
    mounts.push(derived(&found.common, &mirrored(&found.common), read_only));
    Ok(Some(found))
}

/// Git takes a worktree that it cannot see for a deleted one, and prunes it. So the lists of
/// worktrees are read-only: the project's own, and those of other mounted repositories.
pub(super) fn protect_worktrees(
    mounts: &mut Vec<Mount>,
    root: Option<&Path>,
    elsewhere: Option<&Elsewhere>,
) {
    let writable = mounts.iter().filter(|it| !it.read_only && it.is_host_path());
    let mut lists: Vec<_> = writable
        .map(|it| Path::new(&it.source).join(".git").join(WORKTREES))
        .filter(|list| {
            list.exists() || root.is_some_and(|root| *list == root.join(".git").join(WORKTREES))
        })
        .chain(elsewhere.map(|it| it.common.join(WORKTREES)))
        .collect();
    lists.sort();
    lists.dedup();
    for list in lists.iter().filter(|list| provide(list)) {
        make_read_only(mounts, list, elsewhere.map(|it| &*it.own));
    }
}

/// If `path` is a repository's list of worktrees, makes it last. Returns whether it is there.
pub(super) fn provide(path: &Path) -> bool {
    let repository = path.parent().filter(|it| path.ends_with(WORKTREES) && is_repository(it));
    let Some(Ok(owner)) = repository.filter(|_| real_path(path) == path).map(fs::metadata) else {
        return false;
    };
    let placeholder = path.join(PLACEHOLDER);
    let lock = placeholder.join("locked");
    let made = [
        (path, fs::create_dir(path).is_ok()),
        (&*placeholder, fs::create_dir(&placeholder).is_ok()),
        (&*lock, real_path(&placeholder) == placeholder && fs::File::create_new(&lock).is_ok()),
    ];
    for (path, _) in made.iter().filter(|it| it.1) {
        // Only root could have made it for someone else.
        let _ = lchown(path, Some(owner.uid()), Some(owner.gid()));
    }
    path.is_dir()
}

/// The symlinks, each as its place and where it leads, that make relative paths between the
/// project and its Git directory work from `/workspace`.
pub(in crate::lifecycle) fn links(mounts: &[Mount], root: &Path) -> Vec<[PathBuf; 2]> {
    let is_mirrored = |it: &Elsewhere| {
        mounts.iter().any(|mount| mirrored(&it.common) == Path::new(&mount.target))
    };
    let Some(Elsewhere { own, .. }) = Elsewhere::of(root).filter(is_mirrored) else {
        return Vec::new();
    };
    let shared = root.components().zip(own.components()).take_while(|(a, b)| a == b).count();
    let start = if root.components().count() == shared { WORKSPACE } else { "/" };
    let expected = Path::new(start).components().chain(own.components().skip(shared)).collect();
    let links = [[expected, mirrored(&own)], [mirrored(root), WORKSPACE.into()]];
    // One within a mount would be made on the host.
    links.into_iter().filter(|[place, _]| innermost(mounts, place).is_none()).collect()
}

fn mirrored(path: &Path) -> PathBuf {
    let parts = path.components().filter(|part| *part != Component::RootDir);
    Path::new(MIRROR).components().chain(parts).collect()
}

fn is_repository(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// The start of a file that the sandbox may have replaced with a FIFO, or a huge one.
fn text(path: &Path) -> Option<String> {
    let file = fs::File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW)
        .open(path)
        .ok()?;
    let mut bytes = Vec::new();
    file.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// `core.worktree`, as Git itself writes it for a submodule.
fn core_worktree(config: &str) -> Option<String> {
    let mut section = "";
    config.lines().map(str::trim).find_map(|line| {
        if line.starts_with('[') {
            section = line;
        }
        let (key, value) = line.split_once('=').filter(|_| section == "[core]")?;
        (key.trim() == "worktree").then(|| value.trim().trim_matches('"').to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A folder with these files in it, in which `@` stands for the folder.
    fn tree(files: &[(&str, &str)]) -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let repositories = ["main/.git", "main/.git/modules/sub", "private"];
        let skeleton = repositories
            .into_iter()
            .flat_map(|it| [format!("{it}/HEAD"), format!("{it}/objects/pack")]);
        let files = files.iter().map(|(path, text)| ((*path).to_owned(), *text));
        for (path, text) in skeleton.map(|path| (path, "")).chain(files) {
            fs::create_dir_all(top.join(&path).parent().unwrap()).unwrap();
            fs::write(top.join(path), text.replace('@', top.to_str().unwrap())).unwrap();
        }
        (folder, top)
    }

    fn common(root: &str, files: &[(&str, &str)]) -> Option<String> {
        let (_folder, top) = tree(files);
        let found = Elsewhere::of(&top.join(root))?;
        Some(found.common.strip_prefix(top).unwrap().display().to_string())
    }

    #[test]
    fn a_git_file_is_followed_where_the_far_end_points_back() {
        let back = "main/.git/worktrees/w/gitdir";
        for (there, here) in [
            ("@/main/.git/worktrees/w", "@/w/.git"),
            ("../main/.git/worktrees/w", "../../../../w/.git"),
        ] {
            let there = format!("gitdir: {there}\r\n");
            let lie = ("main/.git/worktrees/w/commondir", "@/private");
            assert_eq!(common("w", &[("w/.git", &there), (back, here), lie]).unwrap(), "main/.git");
        }
        let submodule = [
            ("main/sub/.git", "gitdir: ../.git/modules/sub\n"),
            ("main/.git/modules/sub/config", "[core]\n\tbare = false\n\tworktree = ../../../sub\n"),
        ];
        assert_eq!(common("main/sub", &submodule).unwrap(), "main/.git/modules/sub");
    }

    #[test]
    fn a_git_file_that_names_anything_else_is_not() {
        let other = ("main/.git/worktrees/other/gitdir", "@/other/.git");
        for named in ["@/private", "@/main/.git", "@/main/.git/worktrees/other", "/", ""] {
            assert_eq!(common("w", &[("w/.git", &format!("gitdir: {named}")), other]), None);
        }
        let forged =
            [("private/worktrees/w/.git", "gitdir: ."), ("private/worktrees/w/gitdir", ".git")];
        assert_eq!(common("private/worktrees/w", &forged), None);
    }
}
