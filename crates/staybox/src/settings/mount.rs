//! Reads `HOST:PATH[:ro]` as a shell user means it.

use std::path::{Path, PathBuf};

use super::host::Host;
use super::problem::{Checked, Problem, quoted};
use crate::model::spec::Mount;

const EXAMPLE: &str = "write HOST:PATH or HOST:PATH:ro with an absolute PATH, like ./data:/data";
/// Where the guest and its state live.
const RESERVED: &str = "/.staybox";

pub(super) fn parse_all(texts: &[String], host: &Host, base: Option<&Path>) -> Checked<Vec<Mount>> {
    let mounts: Vec<_> =
        texts.iter().map(|text| parse(text, host, base)).collect::<Checked<_>>()?;
    check_distinct(&mounts)?;
    Ok(mounts)
}

/// Splits at the commas between mounts, and not at those within a path.
pub(super) fn split(text: &str) -> Vec<String> {
    let mut mounts: Vec<String> = Vec::new();
    let mut start = 0;
    for end in text.match_indices(',').map(|(at, _)| at).chain([text.len()]) {
        if text[start..end].contains(":/") {
            mounts.push(text[start..end].trim().to_owned());
            start = end + 1;
        }
    }
    // What is left is no mount. It is kept so that it is reported.
    let rest = text.get(start..).unwrap_or_default().trim();
    mounts.extend((!rest.is_empty()).then(|| rest.to_owned()));
    mounts
}

pub(super) fn parse(text: &str, host: &Host, base: Option<&Path>) -> Checked<Mount> {
    let (source, target, options) = parts(text)?;
    let read_only = match options {
        None | Some("rw") => false,
        Some("ro") => true,
        Some(other) => return Err(Problem::not(other, "`ro` or `rw`", EXAMPLE)),
    };
    Ok(Mount { target, read_only, ..of_host_path(source, host, base)? })
}

/// The source as written, the checked target, and the options. The source may hold colons.
pub(super) fn parts(text: &str) -> Checked<(&str, String, Option<&str>)> {
    let bad = || Problem::not(text, "a mount", EXAMPLE);
    let colon = text.rfind(":/").filter(|at| *at > 0 && !text.contains('\0')).ok_or_else(bad)?;
    let (source, rest) = (&text[..colon], &text[colon + 1..]);
    let (path, options) = rest.split_once(':').map_or((rest, None), |(a, b)| (a, Some(b)));
    Ok((source, target(path)?, options))
}

pub(super) fn target(path: &str) -> Checked<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    let target = format!("/{}", names.join("/"));
    if names.is_empty() || !path.starts_with('/') || Path::new(&target).starts_with(RESERVED) {
        return Err(Problem::new(
            format!("nothing can be mounted at {}", quoted(path)),
            "choose another absolute path in the sandbox, like /data",
        ));
    }
    Ok(target)
}

/// Whether Docker would take `source` for the name of a volume.
pub(super) fn is_volume_name(source: &str) -> bool {
    source.starts_with(|c: char| c.is_ascii_alphanumeric())
        && source.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// A mount that has only its source.
pub(super) fn of_host_path(source: &str, host: &Host, base: Option<&Path>) -> Checked<Mount> {
    if source.starts_with('~') && !Path::new(source).starts_with("~") {
        let hint = "only your own `~` is expanded: write the path in full";
        return Err(Problem::not(source, "a path", hint));
    }
    let path = host.absolute(Path::new(source), base)?;
    Ok(Mount { source: path_text(real_path(&path))?, links: links_in(&path), ..Mount::default() })
}

/// The real places of the symlinks that are followed on the way to `path`.
pub(crate) fn links_in(path: &Path) -> Vec<PathBuf> {
    let (mut links, mut paths) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = paths.pop() {
        for step in path.ancestors() {
            if let (Some(parent), Some(name)) = (step.parent(), step.file_name())
                && let Ok(target) = parent.join(name).read_link()
                && let folder = real_path(parent)
                && !links.contains(&folder.join(name))
            {
                links.push(folder.join(name));
                paths.push(folder.join(target));
            }
        }
    }
    links
}

/// Refuses a source that is named through a link in a writable mount: the sandbox may have put
/// that link there, to get any path of the host's mounted.
pub(super) fn check_links(mounts: &mut [Mount]) -> Checked<()> {
    for index in 0..mounts.len() {
        let links = std::mem::take(&mut mounts[index].links);
        let is_exposed = |link: &&PathBuf| {
            mounts.iter().any(|mount| !mount.read_only && link.starts_with(&mount.source))
        };
        if let Some(link) = links.iter().find(is_exposed) {
            let (link, source) = (link.to_string_lossy(), &mounts[index].source);
            return Err(Problem::new(
                format!("{} is a symlink in a folder that the sandbox can write to", quoted(&link)),
                format!("if you made that link, mount {} by that name", quoted(source)),
            ));
        }
    }
    Ok(())
}

/// Resolves the symlinks in as much of `path` as exists, so that a folder has one name however it
/// is reached, and the same one before and after it is made.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    path.ancestors()
        .find_map(|existing| {
            let real = existing.canonicalize().ok()?;
            Some(real.components().chain(path.strip_prefix(existing).ok()?.components()).collect())
        })
        .unwrap_or_else(|| path.to_owned())
}

/// Engines take paths as JSON strings.
pub(super) fn path_text(path: PathBuf) -> Checked<String> {
    path.into_os_string().into_string().map_err(|path| {
        Problem::not(&path.to_string_lossy(), "UTF-8", "an engine cannot mount it: rename it")
    })
}

pub(super) fn check_distinct(mounts: &[Mount]) -> Checked<()> {
    let mut targets = std::collections::BTreeSet::new();
    match mounts.iter().find(|mount| !targets.insert(&mount.target)) {
        Some(mount) => Err(Problem::new(
            format!("there are two mounts at {}", quoted(&mount.target)),
            "keep one of them, or give the other its own path",
        )),
        None => Ok(()),
    }
}
