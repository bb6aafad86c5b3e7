//! Pure: `--here` implies a mount and a user. Once a task has the project, flags that were given
//! for those stand.

use std::collections::BTreeSet;

use crate::model::recipe::Recipe;
use crate::model::spec::{Field, Mount, MountOrigin};
use crate::settings::Settings;

fn is_project(mount: &Mount, others: &[Mount]) -> bool {
    others.iter().any(|it| it.origin == MountOrigin::Here && it.to_flag() == mount.to_flag())
}

/// The fields in which this caller overrules what stuck.
pub(super) fn flagged(settings: &Settings, earlier: Option<&Recipe>) -> BTreeSet<Field> {
    let has_project =
        |it: &&Recipe| it.spec.mounts.iter().any(|mount| is_project(mount, &settings.spec.mounts));
    match earlier.filter(has_project) {
        Some(earlier) => &settings.flagged - &(&settings.implied & &earlier.sticky),
        None => settings.flagged.clone(),
    }
}

/// Marks the mount that `others` know to be the project. 0.1 recorded no such mark, and neither
/// does `--mount`.
pub(super) fn mark(mounts: &mut [Mount], others: &[Mount]) {
    for mount in mounts.iter_mut().filter(|mount| is_project(mount, others)) {
        mount.origin = MountOrigin::Here;
    }
}
