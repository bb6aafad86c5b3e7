//! Shows and changes the settings: what `staybox config` does.

use std::fmt;
use std::mem::discriminant;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::config_file::ConfigFile;
use super::draft::Draft;
use super::entry::{Entry, Origin};
use super::hermes::{self, Install};
use super::problem::{Problem, invalid};
use super::rewrite::rewrite;
use super::sources::{self, Mode, Sources};
use super::table::{self, KEYS, Key};
use super::{Arguments, Host, form, toml_update};
use crate::base::error::{Error, Result};
use crate::base::notice::Notifier;

/// The settings that a [`Builder`](crate::Builder) would use, and the file that holds them.
///
/// Changes go to `config.toml`: to a profile's section if the builder names a profile. In Hermes
/// mode, changes to `terminal.*` keys go to Hermes's `config.yaml`. Every method blocks.
///
/// ```
/// # let home = tempfile::tempdir().unwrap();
/// let config = staybox::Builder::default().home(home.path()).profile("offline").config();
/// config.set("network", "none")?;
/// assert_eq!(config.get("network")?.to_string(), "none");
/// # Ok::<(), staybox::Error>(())
/// ```
pub struct Config {
    pub(super) arguments: Arguments,
    pub(super) host: Host,
    pub(super) notifier: Notifier,
}

/// One key and the value in force. It displays as that value, in a form that [`Config::set`]
/// takes, and serializes with a `value` of the key's own type.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// The key.
    pub key: &'static str,
    value: Value,
    /// Where the value came from: `default`, `flag`, a variable's name, or a file's path.
    pub origin: String,
    /// What the key means.
    pub description: &'static str,
}

impl Config {
    pub(crate) fn new(arguments: Arguments, notifier: Notifier) -> Self {
        Self { arguments, host: Host::current(), notifier }
    }

    /// Every key. The values of variables are masked.
    pub fn list(&self) -> Result<Vec<Setting>> {
        let sources = self.sources()?;
        let theirs = hermes::KEYS.iter().filter(|_| sources.hermes.is_some());
        let is_shown = |key: &&Key| match sources.winner(key.name) {
            Some(entry) => entry.key.name == key.name,
            None => sources.hermes.is_none() || !hermes::decides(key),
        };
        let rows = KEYS.iter().filter(is_shown).chain(theirs).map(|key| {
            let setting = Setting::of(key, &sources);
            Setting { value: form::masked(&key.kind, setting.value), ..setting }
        });
        Ok(rows.collect())
    }

    /// One key, with nothing masked.
    pub fn get(&self, key: &str) -> Result<Setting> {
        let sources = self.sources()?;
        let key = find(key, sources.hermes.is_some())?;
        match sources.winner(key.name) {
            Some(theirs) if discriminant(&theirs.key.kind) != discriminant(&key.kind) => {
                Err(replaced(key, theirs.key))
            }
            _ => Ok(Setting::of(key, &sources)),
        }
    }

    /// Checks `value`, and writes it to the file. The rest of the file stays as it was.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        let install = self.install()?;
        let key = find(key, install.is_some())?;
        let theirs = hermes::KEYS.iter().find(|theirs| theirs.replaces == Some(key.name));
        if let Some(theirs) = theirs.filter(|_| install.is_some()) {
            return Err(replaced(key, theirs));
        }
        if key.name == "profile" && self.profile().is_some() {
            return Err(invalid("a profile cannot choose another", "leave out --profile"));
        }
        let entry = Entry { key, value: value.into(), origin: Origin::Default };
        entry.store(&mut Draft::default(), &self.host)?;
        let bad = |problem: Problem| problem.at(entry.origin.describe(key));
        let (path, name) = self.place_of(key.name, install)?;
        if name == key.name {
            let value = form::for_toml(&key.kind, value, &self.host).map_err(bad)?;
            rewrite(&path, |text| toml_update::set(text, self.profile(), name, &value, &path))?;
        } else {
            let value = hermes::for_yaml(&key.kind, value, &self.host).map_err(bad)?;
            rewrite(&path, |text| hermes::edit(text, name, Some(&value), &path))?;
        }
        self.warn_if_not_in_force(key, &path);
        Ok(())
    }

    /// Removes `key` from the file, even an unknown one, and returns whether it was there.
    pub fn unset(&self, key: &str) -> Result<bool> {
        let install = self.install()?;
        let is_hermes = install.is_some();
        let (path, name) = self.place_of(key, install)?;
        let removed = if name == key {
            rewrite(&path, |text| toml_update::unset(text, self.profile(), name, &path))?
        } else {
            rewrite(&path, |text| hermes::edit(text, name, None, &path))?
        };
        if !removed {
            find(key, is_hermes)?;
        }
        Ok(removed)
    }

    /// `config.toml`, or in Hermes mode the profile's `config.yaml`. It need not exist.
    pub fn path(&self) -> Result<PathBuf> {
        self.install()?.map_or_else(|| self.own_file(), |install| Ok(install.config_file()))
    }

    fn own_file(&self) -> Result<PathBuf> {
        Ok(self.host.places(self.arguments.home.as_deref())?.config_file)
    }

    /// The file that holds `key`, and its name there.
    fn place_of<'a>(&self, key: &'a str, install: Option<Install>) -> Result<(PathBuf, &'a str)> {
        match (install, key.strip_prefix(hermes::PREFIX)) {
            (Some(install), Some(name)) => Ok((install.config_file(), name)),
            _ => Ok((self.own_file()?, key)),
        }
    }

    /// The profile whose section is written. A variable does not choose it: that would send a
    /// change somewhere that the command does not show.
    fn profile(&self) -> Option<&str> {
        let flag = self.arguments.flags.iter().rfind(|(key, _)| key == "profile");
        flag.map(|(_, name)| name.as_str())
    }

    fn sources(&self) -> Result<Sources> {
        let file = ConfigFile::read(&self.own_file()?)?;
        let sources = Sources::gather(&self.arguments, &self.host, &file)?;
        sources.merge(&self.host)?;
        Ok(sources)
    }

    /// Hermes's install, in Hermes mode. A broken `config.toml` must not stop its own repair.
    fn install(&self) -> Result<Option<Install>> {
        let given = sources::given(&self.arguments, &self.host)?;
        let choose = |file| Mode::choose(&given, &self.host, &file);
        let with_file = ConfigFile::read(&self.own_file()?).and_then(choose);
        Ok(match with_file.or_else(|_| choose(ConfigFile::default()))? {
            Mode::Hermes(install) => Some(install),
            Mode::Own { .. } => None,
        })
    }

    fn warn_if_not_in_force(&self, key: &Key, path: &std::path::Path) {
        let sources = match self.sources() {
            Ok(sources) => sources,
            Err(error) => return self.notifier.warn(format!("a fault remains: {error}")),
        };
        let Some(winner) = sources.winner(key.replaces.unwrap_or(key.name)) else { return };
        let is_written = match &winner.origin {
            Origin::File { place, .. } => self.profile().is_some() || place == key.name,
            Origin::Hermes { path: file, .. } => **file == *path,
            _ => false,
        };
        if !is_written && key.name != "hermes" {
            self.notifier
                .warn(format!("`{}` is saved, but {} wins over it", key.name, winner.origin));
        }
    }
}

/// Shows no values, since some are secrets.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").finish_non_exhaustive()
    }
}

impl Setting {
    fn of(key: &'static Key, sources: &Sources) -> Self {
        let winner = sources.winner(key.name);
        let given = winner.map_or(&Value::Null, |entry| &entry.value);
        Self {
            key: key.name,
            value: form::typed(&key.kind, given).unwrap_or_default(),
            origin: winner.map_or(&Origin::Default, |entry| &entry.origin).to_string(),
            description: key.description,
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Null => Ok(()),
            Value::String(text) => f.write_str(text),
            other => other.fmt(f),
        }
    }
}

fn find(name: &str, is_hermes: bool) -> Result<&'static Key> {
    let theirs = hermes::require(&format!("{}{name}", hermes::PREFIX));
    match table::require(name, String::new) {
        Err(_) if is_hermes && (name.starts_with(hermes::PREFIX) || theirs.is_ok()) => {
            hermes::require(name)
        }
        ours => ours,
    }
}

fn replaced(ours: &Key, theirs: &Key) -> Error {
    invalid(
        format!("in Hermes mode, `{}` comes from Hermes's settings", ours.name),
        format!("use the key `{}`", theirs.name),
    )
}
