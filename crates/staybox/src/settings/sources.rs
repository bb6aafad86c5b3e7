//! Gathers the values from every source, in rising precedence.

use serde_json::Value;

use super::config_file::ConfigFile;
use super::draft::Draft;
use super::entry::{Entry, Origin};
use super::hermes::{self, Install, Profile};
use super::problem::{Problem, invalid};
use super::table::{self, KEYS};
use super::{Arguments, Host};
use crate::base::error::Result;

const VARIABLE_PREFIX: &str = "STAYBOX_";

pub(super) struct Sources {
    /// Of two entries for one setting, the later wins.
    pub entries: Vec<Entry>,
    pub hermes: Option<Profile>,
    pub login_name: String,
}

/// Which sections and files apply.
pub(super) enum Mode {
    Own { profile: String },
    Hermes(Install),
}

impl Sources {
    pub fn gather(arguments: &Arguments, host: &Host, file: &ConfigFile) -> Result<Self> {
        let given = given(arguments, host)?;
        let mut entries: Vec<_> = KEYS.iter().filter_map(Entry::default_of).collect();
        let login_name = host.login_name();
        let owner = |key| Entry { key, value: login_name.as_str().into(), origin: Origin::Default };
        entries.extend(table::find("owner").map(owner));
        let hermes = match Mode::choose(&given, host, file)? {
            Mode::Own { profile } => {
                if let Some((name, _)) = hermes::given_keys(arguments).next() {
                    let message = format!("`{name}` is one of Hermes's keys");
                    return Err(invalid(message, "turn Hermes mode on"));
                }
                entries.extend(file.entries(&profile).cloned());
                None
            }
            Mode::Hermes(install) => {
                let on = |key| Entry { key, value: true.into(), origin: Origin::Default };
                entries.extend(table::find("login").map(on));
                entries.extend(file.entries(&install.profile).cloned());
                entries.retain(|entry| !hermes::decides(entry.key));
                let profile = Profile::read(install, host)?;
                entries.extend(profile.entries(arguments)?);
                Some(profile)
            }
        };
        entries.extend(given);
        Ok(Self { entries, hermes, login_name })
    }

    /// Checks and stores each value in turn, so the last stays.
    pub fn merge(&self, host: &Host) -> Result<Draft> {
        let mut draft = Draft::default();
        for entry in &self.entries {
            match entry.store(&mut draft, host) {
                Err(error) if hermes::only_bars_use(entry.key) => {
                    draft.settings.refusal = Some(error);
                }
                stored => stored?,
            }
        }
        Ok(draft)
    }

    /// The entry that decides the setting `name`.
    pub fn winner(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|it| it.key.name == name || it.key.replaces == Some(name))
    }

    pub fn is_default(&self, name: &str) -> bool {
        self.winner(name).is_none_or(|entry| entry.origin == Origin::Default)
    }
}

impl Mode {
    pub fn choose(given: &[Entry], host: &Host, file: &ConfigFile) -> Result<Self> {
        let mut draft = Draft::default();
        draft.settings.identity.profile = "default".to_owned();
        let is_profile = |entry: &&Entry| entry.key.name == "profile";
        if let Some(entry) = file.top.iter().chain(given).rfind(is_profile) {
            entry.store(&mut draft, host)?;
        }
        let profile = std::mem::take(&mut draft.settings.identity.profile);
        if let Some(entry) = file.entries(&profile).chain(given).rfind(|it| it.key.name == "hermes")
        {
            entry.store(&mut draft, host)?;
        }
        if !draft.hermes {
            return Ok(Self::Own { profile });
        }
        let chosen = given.iter().find(is_profile).map(|_| profile);
        Install::find(chosen, host).map(Self::Hermes)
    }
}

/// What this one call was given: variables, then the program's configuration, then flags.
pub(super) fn given(arguments: &Arguments, host: &Host) -> Result<Vec<Entry>> {
    let mut entries = from_variables(host)?;
    let configured = arguments.configured.iter().map(|it| (it, Origin::Configured));
    let flags = arguments.flags.iter().map(|it| (it, Origin::Flag));
    for ((name, text), origin) in configured.chain(flags) {
        if !name.starts_with(hermes::PREFIX) {
            let key = table::require(name, String::new)?;
            entries.push(Entry { key, value: text.as_str().into(), origin });
        }
    }
    Ok(entries)
}

/// Variables that name no key are left alone: other programs and newer versions use the prefix.
fn from_variables(host: &Host) -> Result<Vec<Entry>> {
    let ours =
        host.variables.iter().filter(|(_, it)| !it.is_empty()).filter_map(|(name, value)| {
            let name = name.to_str()?;
            Some((
                table::find(&name.strip_prefix(VARIABLE_PREFIX)?.to_ascii_lowercase())?,
                name,
                value,
            ))
        });
    ours.map(|(key, name, value)| {
        let origin = Origin::Variable(name.to_owned());
        let text = value.to_str().ok_or_else(|| Problem::not_utf8().at(origin.describe(key)))?;
        Ok(Entry { key, value: Value::from(text), origin })
    })
    .collect()
}
