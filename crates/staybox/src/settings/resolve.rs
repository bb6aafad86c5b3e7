//! Merges the sources. Each value is checked and stored in rising precedence, so the last stays.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use super::config_file::ConfigFile;
use super::entry::{Entry, Origin, Problem};
use super::here::Here;
use super::table::{self, KEYS};
use super::{Arguments, Host, Settings, Variable, env_file, kind, mount};
use crate::Result;
use crate::spec::{Field, HOST_USER};

const VARIABLE_PREFIX: &str = "STAYBOX_";

/// The settings while they are being merged.
#[derive(Default)]
pub(super) struct Draft {
    pub settings: Settings,
    pub env: BTreeMap<String, String>,
    pub forward_env: Vec<String>,
    pub hermes: bool,
}

impl Draft {
    pub fn store(&mut self, entry: &Entry, host: &Host) -> Result<()> {
        let Entry { key, value, origin } = entry;
        let stored = key.kind.store(self, value, host, origin.directory());
        stored.map_err(|problem| problem.at(origin.describe(key.name, key.flag)))
    }
}

pub(crate) fn resolve(arguments: &Arguments, host: &Host) -> Result<Settings> {
    let places = host.places(arguments.home.as_deref())?;
    let mut file = ConfigFile::read(&places.config_file)?;
    let mut given = from_variables(host)?;
    for (name, text) in &arguments.configured {
        given.push(text_entry(name, text, Origin::Configured(name.clone()))?);
    }
    for (name, text) in &arguments.flags {
        given.push(text_entry(name, text, Origin::Flag)?);
    }
    let mut entries: Vec<_> = KEYS
        .iter()
        .filter_map(|key| {
            Some(Entry { key, value: Value::from(key.default?), origin: Origin::Default })
        })
        .collect();
    entries.append(&mut file.top);
    let mut draft = Draft::default();
    for entry in entries.iter().chain(&given).filter(|entry| entry.key.name == "profile") {
        draft.store(entry, host)?;
    }
    entries.extend(file.profiles.remove(&draft.settings.identity.profile).unwrap_or_default());
    entries.append(&mut given);
    for entry in &entries {
        draft.store(entry, host)?;
    }
    if draft.hermes {
        return Err(crate::Error::new(
            crate::ErrorKind::Unsupported,
            "Hermes mode is not read yet",
        ));
    }

    let is_set =
        |name| entries.iter().any(|it| it.key.name == name && it.origin != Origin::Default);
    let flags = || entries.iter().filter(|entry| entry.origin == Origin::Flag);
    let env = command_variables(&draft, arguments, host)?;
    let mut settings = draft.settings;
    settings.env = env;
    settings.flagged = flags().filter_map(|entry| entry.key.field).collect();
    settings.state_directory = places.state_directory;
    settings.lifetime_is_default = !is_set("lifetime_seconds");
    if !is_set("timeout_seconds") {
        settings.timeout = arguments.default_timeout;
    }
    if !is_set("owner") {
        settings.identity.owner = host.login_name();
    }
    if let Some(user) = &arguments.command_user {
        settings.command_user = Some(kind::word(user).map_err(|it| it.at("`user` (--user)"))?);
    }
    let mut mounts = mount::parse_all(&arguments.mounts.clone().into(), host, None)
        .map_err(|it| it.at("`mounts` (--mount)"))?;
    if arguments.here {
        let here = Here::find(host).map_err(|it| it.at("--here"))?;
        if !flags().any(|entry| entry.key.name == "task") {
            settings.identity.task = here.task;
        }
        if settings.flagged.insert(Field::User) {
            settings.spec.user = Some(HOST_USER.to_owned());
        }
        settings.start_directory = Some(here.start_directory);
        mounts.push(here.mount);
    }
    if !mounts.is_empty() {
        if settings.flagged.insert(Field::Mounts) {
            settings.spec.mounts.clear();
        }
        settings.spec.mounts.append(&mut mounts);
        mount::check_distinct(&settings.spec.mounts).map_err(|it| it.at("`mounts` (--mount)"))?;
    }
    settings.spec.mounts.sort_by(|a, b| a.target.cmp(&b.target));
    Ok(settings)
}

fn text_entry(name: &str, text: &str, origin: Origin) -> Result<Entry> {
    Ok(Entry { key: table::require(name, String::new)?, value: text.into(), origin })
}

fn from_variables(host: &Host) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (name, value) in &host.variables {
        let Some(suffix) = name.to_str().and_then(|it| it.strip_prefix(VARIABLE_PREFIX)) else {
            continue;
        };
        let Some(key) = table::find(&suffix.to_ascii_lowercase()).filter(|_| !value.is_empty())
        else {
            continue;
        };
        let origin = Origin::Variable(format!("{VARIABLE_PREFIX}{suffix}"));
        let text = value.to_str().ok_or_else(|| {
            Problem::new("it is not UTF-8", "set it again").at(origin.describe(key.name, None))
        })?;
        entries.push(Entry { key, value: text.into(), origin });
    }
    Ok(entries)
}

fn command_variables(
    draft: &Draft,
    arguments: &Arguments,
    host: &Host,
) -> Result<Vec<(OsString, OsString)>> {
    let mut variables: Vec<_> =
        draft.env.iter().map(|(name, value)| Variable::Set(name.into(), value.into())).collect();
    variables.extend(draft.forward_env.iter().map(|name| Variable::Forward(name.into())));
    for path in &arguments.env_files {
        let path = host.absolute(path, None).map_err(|it| it.at("--env-file"))?;
        variables.extend(env_file::read(&path)?);
    }
    variables.extend(arguments.variables.iter().cloned());
    let mut merged = BTreeMap::new();
    for variable in variables {
        let (name, value) = match variable {
            Variable::Set(name, value) => (name, Some(value)),
            Variable::Forward(name) => (name.clone(), host.variable(name).map(OsString::from)),
        };
        kind::check_variable(name.as_bytes(), value.as_deref().unwrap_or_default().as_bytes())
            .map_err(|it| it.at("`env` (-e)"))?;
        merged.extend(value.map(|value| (name, value)));
    }
    Ok(merged.into_iter().collect())
}
