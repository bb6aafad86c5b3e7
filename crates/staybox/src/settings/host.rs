//! What the calling process brings: its variables, its folders and its login name.

use std::ffi::{CStr, OsStr, OsString};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};

use super::problem::{Checked, Problem};

/// A snapshot, so that settings are a function of it and of files alone.
#[derive(Clone, Default)]
pub(crate) struct Host {
    /// Of two with one name, the later counts.
    pub(super) variables: Vec<(OsString, OsString)>,
    /// Absent if it has been deleted.
    pub(super) directory: Option<PathBuf>,
}

/// Where staybox keeps its own files.
pub(super) struct Places {
    pub config_file: PathBuf,
    pub state_directory: PathBuf,
    pub data_directory: PathBuf,
}

impl Host {
    pub fn current() -> Self {
        Self { variables: std::env::vars_os().collect(), directory: std::env::current_dir().ok() }
    }

    pub(super) fn variable(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.variables.iter().rfind(|(it, _)| it == name.as_ref()).map(|(_, value)| &**value)
    }

    /// As is usual for variables that configure a program, an empty one counts as unset.
    pub(super) fn setting(&self, name: &str) -> Option<&OsStr> {
        self.variable(name).filter(|value| !value.is_empty())
    }

    pub(super) fn current_directory(&self) -> Checked<&Path> {
        self.directory.as_deref().ok_or_else(|| {
            Problem::new("the current folder is gone", "change to a folder that exists")
        })
    }

    /// A user with no home gets one that holds no settings and can hold no state.
    pub(super) fn home(&self) -> PathBuf {
        let home = self.setting("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        home.filter(|home| home.is_absolute()).unwrap_or_else(|| "/nonexistent".into())
    }

    /// `path` as a shell would take it in `base`, or else in the current folder.
    pub(super) fn absolute(&self, path: &Path, base: Option<&Path>) -> Checked<PathBuf> {
        let absolute = match (path.strip_prefix("~"), base) {
            (Ok(rest), _) => self.home().join(rest),
            _ if path.is_absolute() => path.to_owned(),
            (_, Some(base)) => base.join(path),
            (_, None) => self.current_directory()?.join(path),
        };
        Ok(absolute.components().collect())
    }

    pub(super) fn places(&self, home: Option<&Path>) -> crate::base::error::Result<Places> {
        if let Some(home) = home.or_else(|| self.setting("STAYBOX_HOME").map(Path::new)) {
            let home = self.absolute(home, None).map_err(|problem| problem.at("STAYBOX_HOME"))?;
            let config_file = home.join("config.toml");
            return Ok(Places {
                config_file,
                state_directory: home.join("state"),
                data_directory: home.join("data"),
            });
        }
        let base = |variable, usual| {
            let chosen = self.setting(variable).map(PathBuf::from);
            chosen.filter(|path| path.is_absolute()).unwrap_or_else(|| self.home().join(usual))
        };
        Ok(Places {
            config_file: base("XDG_CONFIG_HOME", ".config").join("staybox/config.toml"),
            state_directory: base("XDG_STATE_HOME", ".local/state").join("staybox"),
            data_directory: base("XDG_DATA_HOME", ".local/share").join("staybox"),
        })
    }

    /// The variables come first because the user database may be on the network. Cron and MCP
    /// clients may set neither, and must still find the same sandboxes.
    pub(super) fn login_name(&self) -> String {
        let uid = rustix::process::geteuid().as_raw();
        ["USER", "LOGNAME"]
            .iter()
            .find_map(|name| self.setting(name))
            .map(|name| name.to_string_lossy().into_owned())
            .or_else(|| name_of_user(uid))
            .unwrap_or_else(|| uid.to_string())
    }
}

fn name_of_user(uid: libc::uid_t) -> Option<String> {
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; 64 << 10];
    let mut found = std::ptr::null_mut();
    // SAFETY: every pointer is to live, writable memory, and the length is that of `strings`.
    unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found)
    };
    // SAFETY: `found` is null, or points to `entry`, whose name is then a C string in `strings`.
    let name = unsafe { CStr::from_ptr(found.as_ref()?.pw_name) };
    Some(name.to_string_lossy().into_owned()).filter(|name| !name.is_empty())
}
