//! The keys of a Compose service. A dev container's `runArgs` and `build` come through here too.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::reader::{
    Reader, entries, items, privilege, shown, table, unsupported, unsupported_part,
};
use super::substitution::{Syntax, substitute};
use super::volumes;
use crate::model::definition::Build;
use crate::model::spec::NO_NETWORK;
use crate::model::spec::project::fill;
use crate::settings::problem::{Checked, Problem, quoted};
use crate::settings::text_file::TextFile;
use crate::settings::{env_file, kind, platform, value};

/// They describe the container to other tools, or say what staybox does in its own way.
const PASSED_OVER: &[&str] = &[
    "annotations",
    "attach",
    "container_name",
    "develop",
    "domainname",
    "expose",
    "healthcheck",
    "hostname",
    "init",
    "label_file",
    "labels",
    "logging",
    "mem_reservation",
    "profiles",
    "pull_policy",
    "pull_refresh_after",
    "restart",
    "stdin_open",
    "stop_grace_period",
    "stop_signal",
    "tty",
];
pub(super) const UNPUBLISHED: &str = "is not published; `staybox port` forwards a port";

/// Reads the service's `key`. Its refusals are told under `label`.
pub(super) fn read(reader: &mut Reader<'_>, label: &str, key: &str, given: &Value) {
    let each: fn(&mut Reader<'_>, &Value) -> Checked<()> = match key {
        "volumes" => volumes::short,
        "env_file" => variables_from_file,
        "security_opt" => security_option,
        _ => {
            let outcome = whole(reader, label, key, given);
            return reader.note(label, outcome);
        }
    };
    for item in items(given) {
        let outcome = each(reader, item);
        reader.note(label, outcome);
    }
}

fn whole(reader: &mut Reader<'_>, label: &str, key: &str, given: &Value) -> Checked<()> {
    let spec = reader.grants.spec;
    match key {
        "image" => reader.found.image = reader.word(given)?,
        "build" => build(reader, given)?,
        "platform" => reader.found.platform = platform::parse(&reader.text(given)?)?,
        "user" => reader.found.user = reader.word(given)?,
        "working_dir" => reader.found.directory = reader.directory(given)?,
        "environment" => {
            let variables = reader.variables(label, given);
            reader.found.variables.extend(variables);
        }
        "entrypoint" | "command" if reader.skips(key) => {}
        "entrypoint" => reader.found.entrypoint = Some(argv(reader, given)?),
        "command" => reader.found.command = Some(argv(reader, given)?),
        "cpus" => {
            reader.found.limits.millicpus = kind::limit(&reader.text(given)?, value::millicpus)?;
        }
        "mem_limit" => reader.found.limits.memory_bytes = kind::size_limit(&reader.text(given)?)?,
        "pids_limit" => reader.found.limits.pids = kind::limit(&reader.text(given)?, value::count)?,
        "shm_size" => reader.found.shm_bytes = Some(value::size(&reader.text(given)?)?),
        // A sandbox has no swap, which is as strict as any value of this.
        "memswap_limit" => {}
        "deploy" => deploy(reader, given)?,
        "network_mode" => match reader.text(given)?.as_str() {
            NO_NETWORK => reader.found.offline = true,
            "bridge" | "default" => {}
            name if name.contains(':') => return unsupported_part(name),
            name => granted(spec.network == name, "--network", name)?,
        },
        "runtime" => {
            let name = reader.text(given)?;
            granted(spec.runtime.as_ref() == Some(&name), "--runtime", &name)?;
        }
        "gpus" => granted(spec.gpus.is_some(), "--gpus", "all")?,
        "ports" => reader.warn(label, UNPUBLISHED),
        "privileged" | "cap_add" | "devices" | "device_cgroup_rules" | "use_api_socket" => {
            return privilege();
        }
        "cap_drop" => return Err(Problem::new("a sandbox has only the few that it needs", "")),
        "depends_on" | "links" => return Err(Problem::new("no other service is started", "")),
        _ if PASSED_OVER.contains(&key) => {}
        _ => return unsupported(),
    }
    Ok(())
}

fn granted(is_granted: bool, flag: &str, value: &str) -> Checked<()> {
    let hint = format!("{} grants it", quoted(&format!("{flag} {value}")));
    is_granted.then_some(()).ok_or_else(|| Problem::new("only a flag can ask for that", hint))
}

/// Compose splits a string into words, but gives it to no shell.
fn argv(reader: &Reader<'_>, given: &Value) -> Checked<Vec<String>> {
    match given {
        Value::Array(words) => words.iter().map(|word| reader.template(word)).collect(),
        _ => shlex::split(&reader.template(given)?)
            .ok_or_else(|| Problem::new("a quote in it is never closed", "")),
    }
}

fn build(reader: &mut Reader<'_>, given: &Value) -> Checked<()> {
    let context = |reader: &Reader<'_>, given| match reader.text(given)? {
        url if url.contains("://") || url.starts_with("git@") => unsupported_part(&url),
        path => Ok(reader.base.join(path)),
    };
    let mut build = reader.found.build.take().unwrap_or_else(|| Build {
        context: reader.base.clone(),
        dockerfile: "Dockerfile".into(),
        ..Build::default()
    });
    if given.is_string() {
        build.context = context(reader, given)?;
    }
    let keys = if given.is_string() { None } else { Some(table(given)?) };
    for (key, given) in keys.into_iter().flat_map(entries) {
        let outcome = match key {
            "context" => context(reader, given).map(|it| build.context = it),
            "dockerfile" => reader.text(given).map(|it| build.dockerfile = it.into()),
            "target" => reader.word(given).map(|it| build.target = it),
            "args" => {
                for (name, value) in reader.variables("build", given) {
                    build
                        .arguments
                        .extend(fill(&value, reader.grants.variables).map(|it| (name, it)));
                }
                Ok(())
            }
            "cache_from" | "cacheFrom" | "labels" | "tags" => Ok(()),
            _ => unsupported_part(key),
        };
        reader.note("build", outcome);
    }
    reader.found.build = Some(build);
    Ok(())
}

fn deploy(reader: &mut Reader<'_>, given: &Value) -> Checked<()> {
    for (key, value) in entries(table(given)?) {
        if key == "replicas" && value != 1 {
            return Err(Problem::new("a sandbox has no `replicas`", ""));
        }
    }
    let resources = &given["resources"];
    for (name, limit) in resources["limits"].as_object().into_iter().flat_map(entries) {
        match name {
            "cpus" => read(reader, "deploy", "cpus", limit),
            "memory" => read(reader, "deploy", "mem_limit", limit),
            "pids" => read(reader, "deploy", "pids_limit", limit),
            _ => reader.note("deploy", unsupported_part(name)),
        }
    }
    match items(&resources["reservations"]["devices"]) {
        [] => Ok(()),
        _ => whole(reader, "deploy", "gpus", &Value::Null),
    }
}

fn security_option(reader: &mut Reader<'_>, given: &Value) -> Checked<()> {
    match reader.text(given)?.replace('=', ":").as_str() {
        "no-new-privileges" | "no-new-privileges:true" => Ok(()),
        option => unsupported_part(option),
    }
}

fn variables_from_file(reader: &mut Reader<'_>, given: &Value) -> Checked<()> {
    let path = reader.text(if given.is_object() { &given["path"] } else { given })?;
    if given["required"] != false || reader.readable(path.as_ref())?.exists() {
        let variables = dotenv(reader, path.as_ref())?;
        reader.found.variables.extend(variables);
    }
    Ok(())
}

/// The values in an env file, each of which may use those before it as `${NAME}`.
pub(super) fn dotenv(reader: &Reader<'_>, path: &Path) -> Checked<BTreeMap<String, String>> {
    let path = reader.file(path)?;
    let text = TextFile::read(&path).map_err(|it| Problem::new(it.with_cause(), ""))?.text;
    let (Syntax::Compose { known } | Syntax::DevContainer { known }) = &reader.syntax;
    let (mut syntax, mut found) = (Syntax::Compose { known: known.clone() }, BTreeMap::new());
    let mut total = 0;
    for line in env_file::parse(&text) {
        let (name, value) = line.map_err(|bad| {
            Problem::new(format!("line {} of {} {}", bad.number, shown(&path), bad.what), "")
        })?;
        let value = match value.unwrap_or_else(|| format!("${{{name}}}")) {
            value if value.contains("${") => substitute(&value, &syntax, reader.grants.variables)?,
            value => value,
        };
        total += value.len();
        if total > 1 << 20 {
            return Err(Problem::new(format!("the values in {} are over 1 MiB", shown(&path)), ""));
        }
        if let Syntax::Compose { known } = &mut syntax {
            known.insert(name.clone(), value.clone());
        }
        found.insert(name, value);
    }
    Ok(found)
}
