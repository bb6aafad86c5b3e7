//! Pure: recognises and describes the containers that stock Hermes makes.

use std::path::Path;

use crate::model::container::{Container, Details};
use crate::model::identity::{Identity, label_value};
use crate::model::instance::Scope;
use crate::model::labels::{HERMES_MARKER, HERMES_PROFILE, HERMES_TASK};
use crate::model::spec::{DEFAULT_NETWORK, Extras, HOST_USER, Mount, Spec};
use crate::settings::HermesSettings;

/// Where Hermes mounts its skills, caches and credentials.
const HERMES_FILES: &str = "/root/.hermes";

/// Whose it is, if stock Hermes made it and it is in scope. Its labels hold only sanitised
/// names, so the exact ones are the scope's where it has them.
///
/// Without details its mounts cannot be checked: refresh it before acting on it.
pub(crate) fn identity(container: &Container, scope: &Scope<'_>) -> Option<Identity> {
    let install = scope.hermes?;
    let suffix = container.name.strip_prefix("hermes-")?;
    let mut mounts = container.details.iter().flat_map(|details| &details.mounts);
    if suffix.is_empty()
        || !suffix.bytes().all(|byte| byte.is_ascii_hexdigit())
        || container.labels.get(HERMES_MARKER.0)? != HERMES_MARKER.1
        || mounts.any(|mount| is_in_another_install(mount, install))
    {
        return None;
    }
    let name = |key, wanted: Option<&str>| {
        let label = container.labels.get(key)?;
        match wanted {
            Some(wanted) => (*label == label_value(wanted)).then(|| wanted.to_owned()),
            None => Some(label.clone()),
        }
    };
    Some(Identity {
        owner: scope.owner.to_owned(),
        profile: name(HERMES_PROFILE, scope.profile)?,
        task: name(HERMES_TASK, scope.task)?,
    })
}

fn is_in_another_install(mount: &Mount, install: &HermesSettings) -> bool {
    let source = Path::new(&mount.source);
    let is_sandbox_folder = matches!(mount.target.as_str(), "/root" | "/workspace")
        && (source.ends_with("home") || source.ends_with("workspace"))
        && source.ancestors().any(|folder| folder.ends_with("docker"));
    // Skills may also come from a user's own folders, or from a copy among the temporary files.
    let is_cache = Path::new(&mount.target).starts_with(Path::new(HERMES_FILES).join("cache"));
    (is_sandbox_folder || is_cache)
        && !source.starts_with(&install.root)
        && !source.starts_with(&install.sandbox_directory)
}

/// What it was made from, as far as the engine shows. The rest is taken to be as `asked`.
pub(crate) fn spec(container: &Container, asked: &Spec, host_user: &str) -> Spec {
    let Some(Details { mounts, network, user, limits, runtime, privileged, .. }) =
        &container.details
    else {
        return asked.clone();
    };
    let is_anonymous_volume = |mount: &Mount| !mount.is_host_path() && mount.source.len() == 64;
    let mounts = mounts.iter().filter(|mount| !is_anonymous_volume(mount)).map(|mount| Mount {
        incidental: mount.read_only && Path::new(&mount.target).starts_with(HERMES_FILES),
        ..mount.clone()
    });
    Spec {
        image: container.image.clone(),
        mounts: mounts.collect(),
        network: if network == "default" { DEFAULT_NETWORK } else { network }.to_owned(),
        user: match (asked.user.as_deref(), user.as_deref().unwrap_or("0:0")) {
            (Some(HOST_USER), user) if user == host_user => asked.user.clone(),
            (None, _) => None,
            _ => user.clone(),
        },
        limits: limits.unwrap_or(asked.limits),
        // The engine names its default one too.
        runtime: asked.runtime.as_ref().and(runtime.clone()),
        extras: Extras { privileged: *privileged, ..asked.extras.clone() },
        ..asked.clone()
    }
}
