//! A dev container's `runArgs`: flags of `docker run`, read as the Compose keys that they match.

use serde_json::Value;

use super::reader::{Reader, items, unsupported};
use super::{service, volumes};
use crate::settings::problem::{Checked, Problem, quoted};
use crate::settings::value;

const KEY: &str = "runArgs";
/// The flags that take no value, and change nothing here.
const SWITCHES: [&str; 8] = ["--init", "--rm", "-i", "-t", "-it", "--interactive", "--tty", "-d"];

fn compose_key(flag: &str) -> Option<&'static str> {
    Some(match flag {
        "--network" | "--net" => "network_mode",
        "--memory" | "-m" => "mem_limit",
        "--memory-swap" => "memswap_limit",
        "--cpus" => "cpus",
        "--pids-limit" => "pids_limit",
        "--shm-size" => "shm_size",
        "--env" | "-e" => "environment",
        "--env-file" => "env_file",
        "--user" | "-u" => "user",
        "--volume" | "-v" => "volumes",
        "--platform" => "platform",
        "--runtime" => "runtime",
        "--gpus" => "gpus",
        "--publish" | "-p" => "ports",
        "--security-opt" => "security_opt",
        "--cap-drop" => "cap_drop",
        "--cap-add" => "cap_add",
        "--device" => "devices",
        "--name" | "--hostname" | "-h" | "--label" | "-l" | "--restart" => "labels",
        _ => return None,
    })
}

pub(super) fn read(reader: &mut Reader<'_>, given: &Value) -> Checked<()> {
    let words: Vec<_> = items(given).iter().map(value::scalar).collect::<Checked<_>>()?;
    let mut words = words.iter().map(AsRef::as_ref).peekable();
    while let Some(word) = words.next() {
        if SWITCHES.contains(&word) {
            continue;
        }
        let (flag, value): (&str, _) = match word.split_once(['=', ' ']) {
            Some((flag, value)) => (flag, Some(value)),
            None => (word, words.next_if(|next| !next.starts_with('-') || *next == "-1")),
        };
        let refused = reader.refusals.len();
        match (flag, compose_key(flag), value) {
            ("--mount", _, Some(value)) => {
                let outcome = volumes::long(reader, &value.into());
                reader.note(KEY, outcome);
            }
            // A bare name is the host's variable.
            (_, Some("environment"), Some(name)) if !name.contains('=') => {
                let value = format!("{name}=${{localEnv:{name}}}");
                service::read(reader, KEY, "environment", &value.into());
            }
            (_, Some(key), Some(value)) => service::read(reader, KEY, key, &value.into()),
            _ => reader.note(KEY, unsupported()),
        }
        for (_, Problem { what, .. }) in &mut reader.refusals[refused..] {
            *what = format!("{}: {what}", quoted(flag));
        }
    }
    Ok(())
}
