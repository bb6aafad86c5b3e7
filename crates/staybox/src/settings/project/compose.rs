//! Compose files, of which one service becomes the sandbox.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use serde_saphyr::NonFiniteFloatPolicy;

use super::reader::{Reader, entries, items, table, unsupported};
use super::service;
use super::substitution::Syntax;
use crate::base::error::Result;
use crate::settings::problem::{Checked, Problem, invalid, quoted};

/// The service that a dev container names, and all that it would start.
pub(super) struct Choice {
    pub service: String,
    pub started: Option<BTreeSet<String>>,
}

/// Reads `files`, each over those before it. Paths start from the first.
pub(super) fn read(
    reader: &mut Reader<'_>,
    files: &[PathBuf],
    choice: Option<Choice>,
) -> Result<()> {
    let documents: Vec<_> =
        files.iter().map(|it| parse(&reader.load(it)?, it)).collect::<Result<_>>()?;
    let Some(first) = files.first() else { return Ok(()) };
    let name = choose(reader, &documents, first, choice)?;

    reader.base = first.parent().unwrap_or(first).to_owned();
    reader.syntax = Syntax::default();
    // `.env` is also a usual name for a virtual environment.
    if reader.base.join(".env").is_file() {
        let outcome = service::dotenv(reader, ".env".as_ref());
        let outcome = outcome.map(|known| reader.syntax = Syntax::Compose { known });
        reader.note("dotenv", outcome);
    }
    let services: Vec<_> =
        documents.iter().filter_map(|it| it["services"][&name].as_object()).collect();
    // `environment` wins over every `env_file`.
    for keys in &services {
        service::read(reader, "env_file", "env_file", keys.get("env_file").unwrap_or_default());
    }
    for (key, given) in services.iter().flat_map(|keys| entries(keys)) {
        match key {
            "env_file" | "networks" => {}
            _ => service::read(reader, key, key, given),
        }
    }
    // An empty one says that the image's is not to run.
    if services
        .iter()
        .any(|keys| keys.get("entrypoint").is_some_and(|it| items(it).is_empty() && it.is_array()))
    {
        reader.found.entrypoint.get_or_insert_default();
    }
    let outcome = networks(&documents, &services);
    reader.note("networks", outcome);
    for (key, _) in documents.iter().filter_map(Value::as_object).flat_map(entries) {
        match key {
            // These declare things, which matter only where the service uses them.
            "volumes" | "networks" | "secrets" | "configs" | "models" => {}
            "services" | "version" | "name" => {}
            _ => reader.note(key, unsupported()),
        }
    }
    Ok(())
}

fn parse(text: &str, path: &Path) -> Result<Value> {
    let mut options = serde_saphyr::Options::default();
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    // Passing over `!reset` or `!override` would change what the file means.
    options.reject_unsupported_tags = true;
    // A snippet could quote a password.
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let hint = "check the quotes and the indentation there, which must be of spaces";
        invalid(format!("cannot read {} as YAML: {error}", path.display()), hint)
    })
}

fn choose(
    reader: &mut Reader<'_>,
    documents: &[Value],
    file: &Path,
    choice: Option<Choice>,
) -> Result<String> {
    let services = documents.iter().filter_map(|it| it["services"].as_object()).flatten();
    let all: BTreeSet<_> = services.clone().map(|it| it.0.clone()).collect();
    // A service with a profile is started only when it is asked for.
    let optional =
        services.filter(|it| !items(&it.1["profiles"]).is_empty()).map(|it| it.0.clone());
    let usual = &all - &BTreeSet::from_iter(optional);
    let listed = |names: &BTreeSet<String>| {
        Vec::from_iter(names.iter().take(12).map(|it| quoted(it))).join(", ")
    };
    let refusal = |what: String, hint| Err(invalid(format!("{} {what}", file.display()), hint));
    let Some(Choice { service, started }) = choice else {
        return match Vec::from_iter(if usual.is_empty() { &all } else { &usual })[..] {
            [only] => Ok(only.clone()),
            [] => refusal("has no `services`".into(), "a Compose file lists them under that key"),
            _ => refusal(
                format!("has several `services` ({}), and a sandbox is one", listed(&all)),
                "name a file with one service, or that service's Dockerfile",
            ),
        };
    };
    if !all.contains(&service) {
        return refusal(format!("has no service {}", quoted(&service)), "correct `service`");
    }
    let others = &started.unwrap_or(usual) - &BTreeSet::from([service.clone()]);
    if !others.is_empty() {
        let what = format!("a sandbox is one service, so {} would not run", listed(&others));
        reader.note("services", Err(Problem::new(what, "")));
    }
    Ok(service)
}

/// An ordinary network only joins services together. An internal one cuts them off.
fn networks(documents: &[Value], services: &[&Map<String, Value>]) -> Checked<()> {
    let mut joined = Vec::new();
    for given in services.iter().filter_map(|keys| keys.get("networks")) {
        joined.extend(given.as_object().into_iter().flat_map(|it| it.keys()).map(String::as_str));
        joined.extend(items(given).iter().filter_map(Value::as_str));
    }
    if joined.is_empty() && !services.iter().any(|keys| keys.contains_key("network_mode")) {
        joined.push("default");
    }
    for (name, document) in
        joined.iter().flat_map(|name| documents.iter().map(move |it| (name, it)))
    {
        let declared = &document["networks"][name];
        let is_ordinary = |(key, value): &(&str, &Value)| match *key {
            "driver" => *value == "bridge",
            _ => ["name", "labels", "attachable", "ipam", "enable_ipv6"].contains(key),
        };
        if !declared.is_null()
            && let Some((key, _)) = entries(table(declared)?).find(|it| !is_ordinary(it))
        {
            let what = format!("{} of the network {} is not supported", quoted(key), quoted(name));
            return Err(Problem::new(what, "choose the sandbox's network with --network"));
        }
    }
    Ok(())
}
