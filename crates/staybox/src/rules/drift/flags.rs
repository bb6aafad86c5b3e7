//! A spec in the words of the command line.

use staybox_protocol::layout::WORKSPACE;

use crate::base::error::printable;
use crate::model::foreign;
use crate::model::spec::{Field, Mount, MountOrigin, Spec};
use crate::settings::Settings;

pub(super) const SINGLE_VALUED: [Field; 14] = [
    Field::Image,
    Field::Network,
    Field::User,
    Field::Cpus,
    Field::Memory,
    Field::Pids,
    Field::Runtime,
    Field::Gpus,
    Field::Workdir,
    Field::Login,
    Field::Sudo,
    Field::ShmSize,
    Field::OnStart,
    Field::Platform,
];

pub(super) fn name(field: Field) -> &'static str {
    match field {
        Field::Image => "image",
        Field::Mounts => "mount",
        Field::Network => "network",
        Field::User => "user",
        Field::Cpus => "cpus",
        Field::Memory => "memory",
        Field::Pids => "pids",
        Field::Runtime => "runtime",
        Field::Gpus => "gpus",
        Field::Workdir => "workdir",
        Field::Login => "login",
        Field::Sudo => "sudo",
        Field::ShmSize => "shm-size",
        Field::OnStart => "on-start",
        Field::Platform => "platform",
        Field::Allow => "allow",
        Field::Secrets => "secret",
    }
}

/// The value of one of [`SINGLE_VALUED`], as its flag takes it.
pub(super) fn value(spec: &Spec, field: Field) -> Option<String> {
    match field {
        Field::Image => Some(spec.image.clone()),
        Field::Mounts | Field::Allow | Field::Secrets => None,
        Field::Network => Some(spec.network.clone()),
        Field::User => spec.user.clone(),
        Field::Cpus => spec.limits.millicpus.map(|milli| (milli as f64 / 1000.0).to_string()),
        Field::Memory => spec.limits.memory_bytes.map(size),
        Field::Pids => spec.limits.pids.map(|pids| pids.to_string()),
        Field::Runtime => spec.runtime.clone(),
        Field::Gpus => spec.gpus.clone(),
        Field::Workdir => Some(spec.workdir.as_deref().unwrap_or(WORKSPACE).to_owned()),
        Field::Login => Some(switch(spec.login)),
        Field::Sudo => Some(switch(spec.sudo)),
        Field::ShmSize => spec.shm_bytes.map(size),
        Field::OnStart => spec.on_start.clone(),
        Field::Platform => spec.platform.clone(),
    }
}

/// The values of [`Field::Allow`] or [`Field::Secrets`].
pub(super) fn rules(spec: &Spec, field: Field) -> &[String] {
    if field == Field::Allow { &spec.allow } else { &spec.secrets }
}

fn switch(on: bool) -> String {
    if on { "on" } else { "off" }.to_owned()
}

/// The value that unsets a field.
fn nothing(field: Field) -> &'static str {
    match field {
        Field::Cpus | Field::Memory | Field::Pids | Field::ShmSize => "0",
        _ => "",
    }
}

fn size(bytes: u64) -> String {
    let units = [(30, "g"), (20, "m"), (10, "k")];
    match units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift) {
        Some((shift, unit)) => format!("{}{unit}", bytes >> shift),
        None => format!("{bytes}b"),
    }
}

/// `given` are the flags of the call, of which it repeats those that say where the sandbox is.
fn command(verb: &str, settings: &Settings, given: &[(String, String)]) -> Vec<String> {
    let mut words = vec![format!("staybox {verb}")];
    words.extend(settings.foreign.as_ref().map(|_| foreign::FLAG.to_owned()));
    let was_given = |name: &str| given.iter().rfind(|(key, _)| key == name);
    words.extend(["engine", "owner"].into_iter().filter_map(was_given).map(|(k, v)| flag(k, v)));
    for (name, value) in
        [("profile", &settings.identity.profile), ("task", &settings.identity.task)]
    {
        if value != "default" || was_given(name).is_some() {
            words.push(flag(name, value));
        }
    }
    words
}

/// The command that gives the task's sandbox these rules. An ephemeral one has only the flags.
pub(crate) fn allow_command(
    settings: &Settings,
    given: &[(String, String)],
    rules: &[String],
) -> String {
    let start = settings.persistent.then(|| command("update", settings, given));
    let flags = rules.iter().map(|rule| flag("allow", rule));
    Vec::from_iter(start.into_iter().flatten().chain(flags)).join(" ")
}

/// The `staybox reset` command that makes the task's sandbox as these settings ask.
pub(crate) fn reset_command(settings: &Settings, given: &[(String, String)]) -> String {
    let mut words = command("reset", settings, given);
    let was_given = |name: &str| given.iter().rfind(|(key, _)| key == name);
    let Spec { mounts, project, .. } = &settings.spec;
    words.extend(
        mounts.iter().any(|it| it.origin == MountOrigin::Here).then(|| "--here".to_owned()),
    );
    for &field in settings.flagged.difference(&settings.implied) {
        if let Some(project) = project.as_ref().filter(|_| field == Field::Image) {
            words.push(flag("from", &project.path));
            words.extend(was_given("from_skip").map(|(_, keys)| flag("from-skip", keys)));
            if !project.has_own_image {
                continue;
            }
        }
        let asked_mounts =
            mounts.iter().filter(|it| !it.incidental && it.origin == MountOrigin::User);
        let values = match field {
            Field::Mounts => asked_mounts.map(Mount::to_flag).collect(),
            Field::Allow | Field::Secrets => match rules(&settings.spec, field) {
                [] => vec![String::new()],
                rules => rules.to_vec(),
            },
            _ => vec![value(&settings.spec, field).unwrap_or_else(|| nothing(field).to_owned())],
        };
        words.extend(values.iter().map(|value| flag(name(field), value)));
    }
    words.join(" ")
}

/// A flag and its value, as a shell has to be given them.
fn flag(name: &str, value: &str) -> String {
    let is_switch = matches!(name, "login" | "sudo");
    if is_switch && value == "on" {
        return format!("--{name}");
    }
    let separator = if is_switch || value.starts_with('-') { '=' } else { ' ' };
    // Only a NUL cannot be quoted, and that is escaped.
    format!("--{name}{separator}{}", shlex::try_quote(&printable(value)).unwrap_or_default())
}
