//! The folders that Hermes mounts without being asked.

use std::path::{Path, PathBuf};

use serde_json::Value;
use staybox_protocol::layout::WORKSPACE;

use super::names;
use crate::model::identity::{label_value, short_hash};
use crate::model::spec::{Field, Mount};
use crate::settings::draft::Terminal;
use crate::settings::problem::Checked;
use crate::settings::{Host, Settings, mount, value};

const SHARED: &str = "/root/.hermes";
/// Each cache, and where older versions of Hermes kept it.
const CACHES: [(&str, &str); 7] = [
    ("cache/audio", "audio_cache"),
    ("cache/delegation", "delegation_cache"),
    ("cache/documents", "document_cache"),
    ("cache/images", "image_cache"),
    ("cache/screenshots", "browser_screenshots"),
    ("cache/videos", "video_cache"),
    ("cache/web", "web_cache"),
];

/// Mounts the task's `/root` and `/workspace`, unless the user has put something else there.
pub(super) fn mount_task_folders(
    settings: &mut Settings,
    sandbox_directory: &Path,
    terminal: &Terminal,
    host: &Host,
) -> Checked<()> {
    let mounts = &mut settings.spec.mounts;
    // Hermes leaves the workspace alone if a volume's path so much as begins like it.
    let has_workspace = !settings.flagged.contains(&Field::Mounts)
        && mounts.iter().any(|mount| mount.target.starts_with(WORKSPACE));
    if let Some(folder) = shared_cwd(terminal, host).filter(|_| !has_workspace) {
        add(mounts, &folder, WORKSPACE, false)?;
    }
    if terminal.keeps_folders {
        let task = task_folder(&sandbox_directory.join("docker"), &settings.identity.task);
        for (name, target, wanted) in
            [("home", "/root", true), ("workspace", WORKSPACE, !has_workspace)]
        {
            let folder = mount::real_path(&task.join(name));
            if wanted && add(mounts, &folder, target, false)? {
                settings.own_folders.push(folder);
            }
        }
    }
    Ok(())
}

/// Where the profile at `home` keeps its tasks' folders.
pub(super) fn sandbox_directory(terminal: &Terminal, home: &Path) -> PathBuf {
    mount::real_path(terminal.sandbox_directory.as_ref().unwrap_or(&home.join("sandboxes")))
}

fn shared_cwd(terminal: &Terminal, host: &Host) -> Option<PathBuf> {
    if !terminal.mounts_cwd {
        return None;
    }
    let written = terminal.cwd.as_deref().filter(|cwd| *cwd != "cwd").unwrap_or(".");
    let folder = host.absolute(Path::new(written), None).ok()?;
    // Hermes takes these for paths in the container.
    let is_inside = [WORKSPACE, "/root"].iter().any(|it| folder.to_string_lossy().starts_with(it));
    (folder.is_dir() && !is_inside).then(|| mount::real_path(&folder))
}

/// Versions of Hermes differ over unusual names, so the folder that exists is the one. Only the
/// later ones can mount a name with a colon.
fn task_folder(parent: &Path, task: &str) -> PathBuf {
    let [early, late] = [task_path(task), names::task_folder(task)].map(|it| parent.join(it));
    if !early.exists() && (task.contains(':') || late.exists()) { late } else { early }
}

/// Hermes 0.19.0 uses the task's name as a path. So do we, unless that would lead out of the sandbox
/// folder, to another task's, or into one that a sandbox can plant symlinks in.
fn task_path(task: &str) -> String {
    let is_plain = |name: &str| !matches!(name, "" | "." | "..") && name.len() <= 255;
    let is_mounted = |name: &str| ["home", "workspace"].contains(&&*name.to_lowercase());
    let names = || task.split('/');
    if names().all(is_plain) && !names().skip(1).any(is_mounted) && !task.contains('\0') {
        task.to_owned()
    } else {
        folder_name(task)
    }
}

/// One path component for any name.
pub(super) fn folder_name(name: &str) -> String {
    format!("{}-{}", label_value(name), short_hash(&[name], 8))
}

/// Shows the profile's skills, caches and credential files.
pub(super) fn mount_shared(
    settings: &mut Settings,
    home: &Path,
    terminal: &Terminal,
    external_skills: &Value,
    host: &Host,
) {
    let mut folders = vec![(home.join("skills"), "skills".to_owned())];
    for (name, old_name) in CACHES {
        let old = home.join(old_name);
        let is_old_in_use = old.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        folders.push((if is_old_in_use { old } else { home.join(name) }, name.to_owned()));
    }
    // Hermes makes each when it first needs it, and by then no mount can be added.
    let is_writable = rustix::fs::access(home, rustix::fs::Access::WRITE_OK).is_ok();
    folders.retain(|(folder, _)| folder.is_dir() || (is_writable && is_vacant(folder)));
    let missing = folders.iter().map(|it| mount::real_path(&it.0)).filter(|it| !it.exists());
    settings.own_folders.extend(missing);
    let external = external_skill_folders(external_skills, home, host).into_iter().enumerate();
    folders.extend(external.map(|(index, folder)| (folder, format!("external_skills/{index}"))));

    let files = terminal.credential_files.iter().filter(|name| !name.starts_with('/'));
    let files = files
        .map(|name| (mount::real_path(&home.join(name)), name.clone()))
        .filter(|(file, _)| file.is_file() && file.starts_with(mount::real_path(home)));
    for (source, name) in folders.into_iter().chain(files) {
        // Nobody asked for these, so one that cannot be mounted is left out.
        if let Ok(target) = mount::target(&format!("{SHARED}/{name}")) {
            let _ = add(&mut settings.spec.mounts, &mount::real_path(&source), &target, true);
        }
    }
}

fn is_vacant(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

fn external_skill_folders(written: &Value, home: &Path, host: &Host) -> Vec<PathBuf> {
    let mut folders = vec![mount::real_path(&home.join("skills"))];
    let names = value::list(written, |one| vec![one.to_owned()]).unwrap_or_default();
    for name in names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
        let folder = host.absolute(Path::new(name), Some(home)).map(|it| mount::real_path(&it));
        folders.extend(folder.ok().filter(|it| it.is_dir() && !folders.contains(it)));
    }
    folders.split_off(1)
}

/// Returns false, and adds nothing, if `target` is taken.
fn add(mounts: &mut Vec<Mount>, source: &Path, target: &str, incidental: bool) -> Checked<bool> {
    let is_free = mounts.iter().all(|mount| mount.target != target);
    if is_free {
        let (source, target) = (mount::path_text(source.to_owned())?, target.to_owned());
        mounts.push(Mount {
            source,
            target,
            read_only: incidental,
            incidental,
            ..Mount::default()
        });
    }
    Ok(is_free)
}
