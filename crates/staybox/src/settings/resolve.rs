//! Makes the settings: the merged sources, and the arguments that are no keys.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::config_file::ConfigFile;
use super::draft::Draft;
use super::entry::{Entry, Origin};
use super::here::Here;
use super::sources::Sources;
use super::{Arguments, Host, Settings, Variable, env_file, kind, mount, restriction, table};
use crate::base::error::Result;
use crate::model::spec::project::Project;
use crate::model::spec::{Field, HOST_USER, Mount};

pub(crate) fn resolve(arguments: &Arguments, host: &Host) -> Result<Settings> {
    let places = host.places(arguments.home.as_deref())?;
    let sources = Sources::gather(arguments, host, &ConfigFile::read(&places.config_file)?)?;
    let draft = sources.merge(host)?;
    let env = command_variables(&draft, arguments, &sources, host)?;
    let flags = || sources.entries.iter().filter(|entry| entry.origin == Origin::Flag);
    let is_flag = |name: &str| flags().any(|entry| entry.key.name == name);
    let chosen = sources.entries.iter().filter(|entry| entry.origin != Origin::Default);
    let key_of = |entry: &Entry| entry.key.replaces.and_then(table::find).unwrap_or(entry.key);
    let mut settings = Settings {
        env,
        flagged: flags().filter_map(|entry| entry.key.field).collect(),
        login_name: sources.login_name.clone(),
        lifetime_is_default: sources.is_default("lifetime_seconds"),
        retention_is_default: sources.is_default("retention_seconds"),
        configured: chosen.filter_map(|entry| key_of(entry).field).collect(),
        home_directory: host.home(),
        config_file: places.config_file,
        state_directory: places.state_directory,
        data_directory: places.data_directory,
        ..draft.settings
    };
    settings.spec.project = draft.from.map(|path| Project {
        path,
        has_own_image: is_flag("image"),
        ..Project::default()
    });
    if sources.winner("timeout_seconds").is_none() {
        settings.timeout = arguments.default_timeout;
    }
    if let Some(user) = &arguments.command_user {
        settings.command_user = Some(kind::word(user).map_err(|it| it.at("`user` (--user)"))?);
    }
    for text in &arguments.mounts {
        add_mount(&mut settings, mount::parse(text, host, None).map_err(|it| it.at(MOUNT_FLAG))?);
    }
    if arguments.here {
        let here = Here::find(host).map_err(|it| it.at("--here"))?;
        if !is_flag("task") {
            settings.identity.task = here.task;
        }
        settings.implied = &BTreeSet::from([Field::Mounts, Field::User]) - &settings.flagged;
        if settings.flagged.insert(Field::User) {
            settings.spec.user = Some(HOST_USER.to_owned());
        }
        settings.start_directory = Some(here.start_directory);
        add_mount(&mut settings, here.mount);
    }
    mount::check_distinct(&settings.spec.mounts).map_err(|it| it.at(MOUNT_FLAG))?;
    if let Some(profile) = &sources.hermes {
        profile.complete(&mut settings, &draft.terminal)?;
    }
    restriction::settle(&mut settings.spec, &draft.allow_sets, &sources.entries)?;
    mount::check_links(&mut settings.spec.mounts).map_err(|it| it.at(MOUNT_FLAG))?;
    settings.spec.mounts.sort_by(|a, b| a.target.cmp(&b.target));
    Ok(settings)
}

const MOUNT_FLAG: &str = "`mounts` (--mount)";

/// Mounts by flag replace the configured ones, which would otherwise stick to the task with them.
fn add_mount(settings: &mut Settings, mount: Mount) {
    if settings.flagged.insert(Field::Mounts) {
        settings.spec.mounts.clear();
    }
    settings.spec.mounts.push(mount);
}

fn command_variables(
    draft: &Draft,
    arguments: &Arguments,
    sources: &Sources,
    host: &Host,
) -> Result<Vec<(OsString, OsString)>> {
    let mut merged: BTreeMap<OsString, OsString> =
        draft.env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let forwarding = sources.hermes.as_ref().map_or(host, |profile| &profile.host);
    for name in &draft.forward_env {
        merged.extend(forwarding.variable(name).map(|value| (name.into(), value.into())));
    }
    let mut added = Vec::new();
    for path in &arguments.env_files {
        let path = host.absolute(path, None).map_err(|it| it.at("--env-file"))?;
        added.extend(env_file::read(&path)?);
    }
    for variable in added.iter().chain(&arguments.variables) {
        let (name, value) = match variable {
            Variable::Set(name, value) => (name, Some(value.as_os_str())),
            Variable::Forward(name) => (name, host.variable(name)),
        };
        kind::check_variable(name.as_bytes(), value.unwrap_or_default().as_bytes())
            .map_err(|it| it.at("`env` (-e)"))?;
        merged.extend(value.map(|value| (name.clone(), value.to_owned())));
    }
    Ok(merged.into_iter().collect())
}
