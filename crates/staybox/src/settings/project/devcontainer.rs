//! `devcontainer.json`, as <https://containers.dev/implementors/json_reference/> describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::compose::{self, Choice};
use super::reader::{Reader, entries, items, privilege, unsupported};
use super::substitution::Syntax;
use super::volumes::{self, WORKSPACES};
use super::{run_args, service};
use crate::base::error::Result;
use crate::model::identity::short_hash;
use crate::model::spec::project::Step;
use crate::model::spec::{Mount, MountOrigin};
use crate::settings::mount;
use crate::settings::problem::{Checked, Problem, invalid, quoted};

/// In the order in which they run.
const SETUP: [&str; 3] = ["onCreateCommand", "updateContentCommand", "postCreateCommand"];
/// They are for an editor or a cloud service, or say what staybox does in its own way.
const PASSED_OVER: &[&str] = &[
    "$schema",
    "name",
    "customizations",
    "extensions",
    "settings",
    "devPort",
    "forwardPorts",
    "portsAttributes",
    "otherPortsAttributes",
    "hostRequirements",
    "secrets",
    "shutdownAction",
    "waitFor",
    "init",
    "updateRemoteUserUID",
    "overrideFeatureInstallOrder",
];
/// They are read apart from the rest, since order matters to them.
const READ_APART: &[&str] = &[
    "dockerComposeFile",
    "service",
    "runServices",
    "overrideCommand",
    "workspaceFolder",
    "remoteUser",
    "userEnvProbe",
    "build",
    "dockerFile",
    "context",
];

pub(super) fn read(reader: &mut Reader<'_>, file: &Path, workspace: &Path) -> Result<()> {
    let keys = parse(&reader.load(file)?, file)?;
    let get = |key| keys.get(key).unwrap_or_default();
    reader.found.is_dev_container = true;
    reader.found.login = get("userEnvProbe") != "none";

    let mut known = host_variables(workspace, file);
    reader.syntax = Syntax::DevContainer { known: known.clone() };
    let folder = reader.directory(get("workspaceFolder"));
    let folder = folder.map_err(|it| reader.note("workspaceFolder", Err(it))).ok().flatten();
    let usual = format!("{WORKSPACES}/{}", known["localWorkspaceFolderBasename"]);
    let inside = folder.clone().unwrap_or(usual);
    known.extend(folder_variables("containerWorkspaceFolder", inside.as_ref()));
    reader.syntax = Syntax::DevContainer { known };

    if keys.contains_key("dockerComposeFile") {
        with_compose(reader, &keys)?;
    }
    build(reader, &keys);
    for (key, given) in entries(&keys) {
        let outcome = read_key(reader, key, given);
        reader.note(key, outcome);
    }
    for key in SETUP {
        let outcome = steps(reader, key, get(key)).map(|it| reader.found.setup.extend(it));
        reader.note(key, outcome);
    }
    let outcome = reader.word(get("remoteUser"));
    let outcome = outcome.map(|user| reader.found.user = user.or(reader.found.user.take()));
    reader.note("remoteUser", outcome);

    let mounted_at = mount_workspace(reader, workspace, &inside);
    reader.found.directory = folder.or(mounted_at).or(reader.found.directory.take());
    Ok(())
}

fn parse(text: &str, path: &Path) -> Result<Map<String, Value>> {
    let hint = "it should be one JSON object; comments and trailing commas are allowed";
    match jsonc_parser::parse_to_serde_value(text, &Default::default()) {
        Ok(Value::Object(keys)) => Ok(keys),
        Ok(_) => Err(invalid(format!("{} holds no JSON object", path.display()), hint)),
        Err(error) => {
            Err(invalid(format!("cannot read {} as JSON: {error}", path.display()), hint))
        }
    }
}

fn host_variables(workspace: &Path, file: &Path) -> BTreeMap<String, String> {
    let id = ("devcontainerId".to_owned(), short_hash(&[&file.to_string_lossy()], 16));
    folder_variables("localWorkspaceFolder", workspace).into_iter().chain([id]).collect()
}

fn folder_variables(name: &str, path: &Path) -> [(String, String); 2] {
    let last = path.file_name().unwrap_or_default().display().to_string();
    [(name.to_owned(), path.display().to_string()), (format!("{name}Basename"), last)]
}

fn read_key(reader: &mut Reader<'_>, key: &str, given: &Value) -> Checked<()> {
    match key {
        "image" => service::read(reader, key, "image", given),
        "containerEnv" => service::read(reader, key, "environment", given),
        "containerUser" => service::read(reader, key, "user", given),
        "securityOpt" => service::read(reader, key, "security_opt", given),
        "remoteEnv" => reader.found.remote_variables = reader.variables(key, given),
        "runArgs" => run_args::read(reader, given)?,
        "mounts" | "workspaceMount" => {
            for item in items(given).iter().filter(|item| *item != "") {
                let outcome = volumes::long(reader, item);
                reader.note(key, outcome);
            }
        }
        "postStartCommand" => reader.found.start = steps(reader, key, given)?,
        "postAttachCommand" => reader.warn(key, "is not run, since no editor attaches"),
        "appPort" => reader.warn(key, service::UNPUBLISHED),
        "initializeCommand" => return Err(Problem::new("it would run on the host", "")),
        "privileged" | "capAdd" => return privilege(),
        "features" => {
            let names = given.as_object().into_iter().flat_map(Map::keys).take(8);
            let what = format!(
                "nothing installs {}",
                Vec::from_iter(names.map(|it| quoted(it))).join(", ")
            );
            let hint = "`devcontainer build` makes an image with the features, which --image takes";
            return Err(Problem::new(what, hint));
        }
        _ if [PASSED_OVER, READ_APART, &SETUP].iter().any(|keys| keys.contains(&key)) => {}
        // A key of slashes is how plain JSON is commented.
        _ if key.starts_with("//") => {}
        _ => return unsupported(),
    }
    Ok(())
}

fn with_compose(reader: &mut Reader<'_>, keys: &Map<String, Value>) -> Result<()> {
    let texts = |key: &str| {
        let all = items(keys.get(key).unwrap_or_default()).iter().map(|it| reader.text(it));
        all.collect::<Checked<Vec<_>>>().map_err(|problem| problem.at(quoted(key)))
    };
    let files =
        Vec::from_iter(texts("dockerComposeFile")?.iter().map(|it| reader.resolve(it.as_ref())));
    let started = keys.contains_key("runServices").then_some(texts("runServices")?);
    let service = texts("service")?.concat();
    let choice = Choice { service, started: started.map(FromIterator::from_iter) };
    let own = (reader.base.clone(), reader.syntax.clone());
    compose::read(reader, &files, Some(choice))?;
    (reader.base, reader.syntax) = own;
    if keys.get("overrideCommand").is_some_and(|it| *it == true) {
        (reader.found.entrypoint, reader.found.command) = (None, None);
    }
    Ok(())
}

/// Unlike Compose's, its Dockerfile is found from the file, and not from the context.
fn build(reader: &mut Reader<'_>, keys: &Map<String, Value>) {
    let mut build = match keys.get("build") {
        Some(Value::Object(build)) => build.clone(),
        None | Some(Value::Null) => Map::new(),
        Some(_) => return reader.note("build", Err(Problem::new("it is not an object", ""))),
    };
    // Older files have these two at the top.
    build.extend(keys.get("context").map(|it| ("context".to_owned(), it.clone())));
    let spelled =
        [build.remove("dockerfile"), build.remove("dockerFile"), keys.get("dockerFile").cloned()];
    let Some(dockerfile) = spelled.into_iter().flatten().next() else { return };
    service::read(reader, "build", "build", &build.into());
    match (reader.text(&dockerfile), &mut reader.found.build) {
        (Ok(path), Some(build)) => build.dockerfile = reader.base.join(path),
        (outcome, _) => reader.note("build", outcome.map(drop)),
    }
}

/// A script, a program with its arguments, or a table of either.
fn steps(reader: &Reader<'_>, key: &str, given: &Value) -> Checked<Vec<Step>> {
    let commands = given.as_object().map_or(vec![given], |table| table.values().collect());
    let says_something = |it: &&Value| !reader.skips(key) && !items(it).is_empty() && *it != "";
    let step = |command: &Value| {
        let shell = ["/bin/sh", "-c"].into_iter().filter(|_| !command.is_array());
        let words = items(command).iter().map(|word| reader.template(word));
        let argv = shell.map(|it| Ok(it.to_owned())).chain(words).collect::<Checked<_>>()?;
        Ok(Step { key: key.to_owned(), argv })
    };
    commands.into_iter().filter(says_something).map(step).collect()
}

/// Shows the workspace where the file expects it too, if the user has mounted it. Returns where
/// it is first mounted.
fn mount_workspace(reader: &mut Reader<'_>, workspace: &Path, inside: &str) -> Option<String> {
    let given = &reader.grants.spec.mounts;
    let mut all = given.iter().chain(&reader.found.mounts);
    let is_taken = all.any(|it| Path::new(inside).starts_with(&it.target));
    let holders = given.iter().filter(|it| workspace.starts_with(&it.source));
    let Some(own) = holders.max_by_key(|it| it.source.len()) else {
        return is_taken.then(|| inside.to_owned());
    };
    if !is_taken && let Ok(target) = mount::target(inside) {
        let (source, origin) = (workspace.display().to_string(), MountOrigin::File);
        reader.found.mounts.push(Mount { source, target, origin, incidental: true, ..own.clone() });
    }
    let below = workspace.strip_prefix(&own.source).ok()?.components();
    Some(PathBuf::from_iter(Path::new(&own.target).components().chain(below)).display().to_string())
}
