//! The names that Hermes derives from a key or a task, in versions after 0.19.0.

use sha2::{Digest, Sha256};

use crate::model::identity::label_value;

const MAX_FOLDER: usize = 128;

/// What takes the profile's place in the labels of a container that profiles share.
pub(super) fn shared_profile(key: &str) -> String {
    format!("{:.50}-{}", label_value(key), digest(key))
}

/// The name of a task's folder.
pub(super) fn task_folder(task: &str) -> String {
    let is_safe = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
    let cleaned = task.replace(|it| !is_safe(it), "_");
    if cleaned == task && task.len() <= MAX_FOLDER && !task.ends_with('.') {
        return cleaned;
    }
    let digest = digest(task);
    let stem = &cleaned[..cleaned.len().min(MAX_FOLDER - digest.len() - 1)];
    match stem.trim_matches(['.', '_']) {
        "" => format!("task-{digest}"),
        stem => format!("{stem}-{digest}"),
    }
}

fn digest(text: &str) -> String {
    Sha256::digest(text)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}
