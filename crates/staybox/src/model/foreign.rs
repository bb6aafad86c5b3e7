//! Recognises and describes the containers that another tool made, and that a task may adopt.
//!
//! That tool is Hermes Agent. Apart from its settings, nothing else in the library knows of it.

use std::path::{Path, PathBuf};

use super::container::{Container, Details, Labels};
use super::identity::{Identity, label_value};
use super::labels::Filter;
use super::spec::{DEFAULT_NETWORK, Extras, HOST_USER, Mount, Spec};

/// The tool's name, for messages.
pub(crate) const TOOL: &str = "Hermes";
/// The flag that brings its containers into scope.
pub(crate) const FLAG: &str = "--hermes";
/// Why one of its containers is an orphan, once it has stopped.
pub(crate) const LEFT_BEHIND: &str = "left by Hermes";

const MARKER: (&str, &str) = ("hermes-agent", "1");
const PROFILE: &str = "hermes-profile";
const TASK: &str = "hermes-task-id";
/// Any other value marks a container that is wired to Hermes's egress proxy.
const NO_PROXY: (&str, &str) = ("hermes-egress", "off");
/// Where Hermes mounts its skills, caches and credentials.
const HERMES_FILES: &str = "/root/.hermes";

/// Tells the containers of one install of the tool from all others.
#[derive(Clone, Debug)]
pub(crate) struct Recogniser {
    /// The install's root folder, absolute. It is also part of the identity's owner.
    pub root: PathBuf,
    /// Where its profiles keep sandbox folders, which may be outside `root`.
    pub sandbox_directory: PathBuf,
}

impl Recogniser {
    /// The profile and task of a container, if the install made it and they are the wanted ones.
    /// Its labels hold only sanitised names, so the exact ones are those wanted, where given.
    ///
    /// Without details its mounts cannot be checked: refresh it before acting on it.
    pub fn names(
        &self,
        container: &Container,
        profile: Option<&str>,
        task: Option<&str>,
    ) -> Option<(String, String)> {
        let suffix = container.name.strip_prefix("hermes-")?;
        let mut mounts = container.details.iter().flat_map(|details| &details.mounts);
        if suffix.is_empty()
            || !suffix.bytes().all(|byte| byte.is_ascii_hexdigit())
            || container.labels.get(MARKER.0)? != MARKER.1
            || container.labels.get(NO_PROXY.0).is_some_and(|it| it != NO_PROXY.1)
            || mounts.any(|mount| is_in_another_install(mount, self))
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
        Some((name(PROFILE, profile)?, name(TASK, task)?))
    }
}

/// Finds the tool's containers.
pub(crate) fn filter(profile: Option<&str>, task: Option<&str>) -> Filter {
    Filter::new(MARKER, &[(PROFILE, profile), (TASK, task)])
}

/// The labels by which the tool finds a container of ours, if the user goes back to it.
pub(crate) fn labels(identity: &Identity) -> Labels {
    let filter = filter(Some(&identity.profile), Some(&identity.task));
    let pairs = filter.pairs().into_iter().chain([NO_PROXY]);
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn is_in_another_install(mount: &Mount, install: &Recogniser) -> bool {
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
        allow: Vec::new(),
        secrets: Vec::new(),
        limits: limits.unwrap_or(asked.limits),
        // The engine names its default one too.
        runtime: asked.runtime.as_ref().and(runtime.clone()),
        extras: Extras { privileged: *privileged, ..asked.extras.clone() },
        ..asked.clone()
    }
}
