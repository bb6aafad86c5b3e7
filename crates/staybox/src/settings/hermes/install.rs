//! Finds Hermes's root folder, and the profile in use.

use std::path::{Path, PathBuf};

use super::folders::folder_name;
use crate::base::error::Result;
use crate::settings::entry::Origin;
use crate::settings::text_file::TextFile;
use crate::settings::{Host, mount};

const HOME_VARIABLE: &str = "HERMES_HOME";
const DEFAULT_PROFILE: &str = "default";
/// What Hermes calls a home that is neither its root nor a profile's.
const CUSTOM_PROFILE: &str = "custom";

pub(in crate::settings) struct Install {
    pub root: PathBuf,
    /// The profile's folder: the root itself for the default profile.
    pub home: PathBuf,
    /// As in Hermes's labels.
    pub profile: String,
    pub(super) profile_origin: Origin,
}

impl Install {
    /// The profile is `chosen`, or else the one whose home `HERMES_HOME` is, or else the active one.
    pub fn find(chosen: Option<String>, host: &Host) -> Result<Self> {
        let usual_root = mount::real_path(&host.home().join(".hermes"));
        let named = match host.setting(HOME_VARIABLE) {
            Some(path) => host.absolute(path.as_ref(), None).map_err(|it| it.at(HOME_VARIABLE))?,
            None => usual_root.clone(),
        };
        let home = mount::real_path(&named);
        let profiles = named.parent().filter(|parent| parent.ends_with("profiles"));
        let root = match profiles.and_then(Path::parent) {
            _ if home.starts_with(&usual_root) => usual_root,
            Some(root) => mount::real_path(root),
            None => home.clone(),
        };
        let profile = match named.file_name().and_then(|name| name.to_str()) {
            _ if home == root => DEFAULT_PROFILE,
            Some(name) if profiles.is_some() && is_profile_id(name) => name,
            _ => CUSTOM_PROFILE,
        };
        let profile_origin = match profile {
            DEFAULT_PROFILE => Origin::Default,
            _ => Origin::Variable(HOME_VARIABLE.to_owned()),
        };
        let install = Self { root, home, profile: profile.to_owned(), profile_origin };
        match chosen {
            Some(profile) => Ok(install.switched_to(profile, Origin::Flag)),
            None if profiles.is_some() => Ok(install),
            None => install.switched_to_active(),
        }
    }

    pub fn config_file(&self) -> PathBuf {
        self.home.join("config.yaml")
    }

    pub(super) fn env_file(&self) -> PathBuf {
        self.home.join(".env")
    }

    fn switched_to_active(self) -> Result<Self> {
        let path = self.root.join("active_profile");
        let name = TextFile::read_if_present(&path)?.text.trim().to_lowercase();
        if name.is_empty() || name == DEFAULT_PROFILE {
            return Ok(self);
        }
        Ok(self.switched_to(name, Origin::Hermes { path: path.into(), place: "profile".into() }))
    }

    fn switched_to(self, profile: String, profile_origin: Origin) -> Self {
        let home = match profile.as_str() {
            same if same == self.profile => self.home,
            DEFAULT_PROFILE => self.root.clone(),
            id if is_profile_id(id) => self.root.join("profiles").join(id),
            other => self.root.join("profiles").join(folder_name(other)),
        };
        Self { root: self.root, home, profile, profile_origin }
    }
}

/// Whether Hermes could have a profile of this name.
fn is_profile_id(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 64
        && name.starts_with(is_plain)
        && name.chars().all(|c| is_plain(c) || c == '_' || c == '-')
}
