//! Hermes mode: reads Hermes Agent's settings where and as Hermes does, and maps them onto ours.

mod extra_args;
mod folders;
mod form;
mod install;
mod keys;
mod names;
mod volume;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

pub(super) use self::form::for_yaml;
pub(super) use self::install::Install;
pub(super) use self::keys::{KEYS, PREFIX, decides, only_bars_use, require};
pub(super) use self::yaml::edit;
use super::draft::Terminal;
use super::entry::{Entry, Origin};
use super::problem::{Problem, invalid};
use super::table::{self, Key};
use super::text_file::TextFile;
use super::{Arguments, Host, Settings, env_file, kind, value};
use crate::base::error::{Error, Result};
use crate::model::foreign::Recogniser;

/// What one Hermes profile's files say.
pub(super) struct Profile {
    install: Install,
    /// The caller's variables, with those of `.env` over them.
    pub host: Host,
    /// The names that `.env` sets.
    from_env_file: Vec<String>,
    config: yaml::Config,
}

impl Profile {
    pub fn read(install: Install, host: &Host) -> Result<Self> {
        let mut host = host.clone();
        let mut from_env_file = Vec::new();
        // Hermes skips the lines that it cannot read.
        for line in env_file::parse(&TextFile::read_any_text(&install.env_file())?) {
            if let Ok((name, Some(value))) = line {
                let value = expand(&value, |reference| {
                    let (name, fallback) = reference.split_once(":-").unwrap_or((reference, ""));
                    Some(text_of(&host, name).unwrap_or(fallback))
                });
                host.variables.push((name.as_str().into(), value.into()));
                from_env_file.push(name);
            }
        }
        let config = yaml::Config::read(&install.config_file())?;
        Ok(Self { install, host, from_env_file, config })
    }

    /// The value in force for each of Hermes's keys, and the profile's name.
    pub fn entries(&self, arguments: &Arguments) -> Result<Vec<Entry>> {
        for (name, _) in given_keys(arguments) {
            require(name)?;
        }
        let mut entries = Vec::new();
        entries.extend(table::find("profile").map(|key| Entry {
            key,
            value: self.install.profile.as_str().into(),
            origin: self.install.profile_origin.clone(),
        }));
        for key in KEYS {
            entries.extend(self.entry(key, arguments)?.or_else(|| Entry::default_of(key)));
        }
        Ok(entries)
    }

    fn entry(&self, key: &'static Key, arguments: &Arguments) -> Result<Option<Entry>> {
        let entry = |value, origin| Ok(Some(Entry { key, value, origin }));
        let file = |path: &Path, place: &str| Origin::Hermes {
            path: Arc::from(path),
            place: place.to_owned(),
        };
        let given = given_keys(arguments).filter(|(name, _)| name == key.name).last();
        if let Some((_, text)) = given.filter(|(_, text)| !text.is_empty()) {
            return entry(text.as_str().into(), Origin::Configured);
        }
        let written = self.config.terminal.get(key.name.trim_start_matches(PREFIX));
        if let Some(value) = written.filter(|value| !value.is_null() && *value != "") {
            return entry(self.expanded(value), file(&self.install.config_file(), key.name));
        }
        let variable = key.name.replace('.', "_").to_ascii_uppercase();
        let Some(value) = self.host.setting(&variable) else { return Ok(None) };
        let origin = if self.from_env_file.contains(&variable) {
            file(&self.install.env_file(), &variable)
        } else {
            Origin::Variable(variable)
        };
        let text = value.to_str().ok_or_else(|| Problem::not_utf8().at(origin.describe(key)))?;
        entry(text.into(), origin)
    }

    /// `value`, with each `${NAME}` in its strings replaced if there is such a variable.
    fn expanded(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => expand(text, |name| text_of(&self.host, name)).into(),
            Value::Array(items) => items.iter().map(|item| self.expanded(item)).collect(),
            Value::Object(table) => {
                table.iter().map(|(name, item)| (name.as_str(), self.expanded(item))).collect()
            }
            other => other.clone(),
        }
    }

    /// Adds what depends on the finished settings: the owner, and the task's folders.
    pub fn complete(&self, settings: &mut Settings, terminal: &Terminal) -> Result<()> {
        let Install { root, home, .. } = &self.install;
        let owner = format!("{}@{}", settings.identity.owner, root.display());
        settings.identity.owner =
            kind::name(&owner).map_err(|it| it.at("`owner`, which takes in Hermes's root"))?;
        let sandbox_directory = folders::sandbox_directory(terminal, home);
        folders::mount_task_folders(settings, &sandbox_directory, terminal, &self.host)
            .map_err(|it| it.at("Hermes's sandbox folder"))?;
        let external_skills = self.expanded(&self.config.skills["external_dirs"]);
        folders::mount_shared(settings, home, terminal, &external_skills, &self.host);
        if let Some(key) = &terminal.shared_key {
            settings.identity.profile = names::shared_profile(key);
        }
        settings.refusal = self.proxy_refusal().or(settings.refusal.take());
        settings.foreign = Some(Recogniser { root: root.clone(), sandbox_directory });
        Ok(())
    }

    /// Only Hermes's own Docker backend can wire a container to its proxy. Without that, the
    /// sandbox would have an open network, and real keys in place of the proxy's tokens.
    fn proxy_refusal(&self) -> Option<Error> {
        let is_off = match self.expanded(&self.config.proxy["enabled"]) {
            Value::Null => true,
            Value::String(text) => text.is_empty() || value::boolean(&text) == Ok(false),
            other => other == false || other == 0,
        };
        let file = self.install.config_file();
        let message = format!(
            "`proxy.enabled` is set in {}, and staybox cannot use Hermes's egress proxy",
            file.display()
        );
        let hint = "keep Hermes's own `docker` backend; or turn the proxy off, \
                    and use staybox's own `allow` and `secrets`";
        (!is_off).then(|| invalid(message, hint))
    }
}

/// Hermes's own keys among the arguments. They count as configuration however they were given.
pub(super) fn given_keys(arguments: &Arguments) -> impl Iterator<Item = &(String, String)> {
    arguments.configured.iter().chain(&arguments.flags).filter(|it| it.0.starts_with(PREFIX))
}

fn text_of<'a>(host: &'a Host, name: &str) -> Option<&'a str> {
    host.variable(name)?.to_str()
}

/// Replaces each `${REFERENCE}` that `look_up` knows, until the text is longer than any variable
/// can be: lines that each double the last would otherwise fill the memory.
fn expand<'a>(mut text: &'a str, look_up: impl Fn(&'a str) -> Option<&'a str>) -> String {
    const MAX_BYTES: usize = 128 << 10;
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((reference, after)) = rest.split_once('}')
    {
        let written = &text[before.len()..text.len() - after.len()];
        let value = look_up(reference).filter(|value| expanded.len() + value.len() <= MAX_BYTES);
        expanded.extend([before, value.unwrap_or(written)]);
        text = after;
    }
    expanded + text
}
