//! The types that a key can have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::draft::Draft;
use super::host::Host;
use super::problem::{Checked, Problem, closest, quoted};
use super::{from, mount, network, value};
use crate::model::identity::MAX_NAME_BYTES;
use crate::model::spec::Mount;

/// The least memory that Docker accepts. A smaller size is taken for one without its unit.
const MIN_SIZE: u64 = 6 << 20;

/// Puts a checked value where it belongs.
type Store<T> = fn(&mut Draft, T);

/// Checks a list in one of Docker's spellings, and puts its parts where they belong.
type Translate = fn(&mut Draft, &[String], &Host) -> Checked<()>;

/// A key's type, and where its value goes.
pub(super) enum Kind {
    /// Any text, taken exactly.
    Name(Store<String>),
    /// Text that cannot be left out.
    Word(Store<String>),
    /// Text, or nothing if it is empty or the word given here.
    Optional(&'static str, Store<Option<String>>),
    /// Text, or nothing, as the first function reads it.
    Parsed(fn(&str) -> Checked<Option<String>>, Store<Option<String>>),
    Choice(&'static [&'static str], fn(&mut Draft, &str)),
    Boolean(Store<bool>),
    Duration(Store<Duration>),
    /// A duration that zero turns off.
    Timer(Store<Duration>),
    Size(Store<u64>),
    SizeLimit(Store<Option<u64>>),
    CpuLimit(Store<Option<u64>>),
    CountLimit(Store<Option<u64>>),
    List(Store<Vec<String>>),
    Rules(Store<Vec<String>>),
    Secrets(Store<Vec<String>>),
    Sets(Store<network::Sets>),
    Map(Store<BTreeMap<String, String>>),
    Mounts(Store<Vec<Mount>>),
    VariableNames(Store<Vec<String>>),
    /// A map whose values are secrets.
    Variables(Store<BTreeMap<String, String>>),
    /// A size limit in which a bare number is of megabytes.
    Megabytes(Store<Option<u64>>),
    Folder(Store<PathBuf>),
    /// A project's file or folder, or `none`.
    Project(Store<Option<String>>),
    DockerVolumes(Translate),
    DockerArguments(Translate),
}

impl Kind {
    /// Checks `given` and stores it. Relative paths start from `base`, or the current folder.
    pub fn store(
        &self,
        draft: &mut Draft,
        given: &Value,
        host: &Host,
        base: Option<&Path>,
    ) -> Checked<()> {
        let text = || value::scalar(given);
        let list = || self.items(given).unwrap_or(Ok(Vec::new()));
        match self {
            Self::Name(store) => store(draft, name(&text()?)?),
            Self::Word(store) => store(draft, word(&text()?)?),
            Self::Optional(nothing, store) => store(draft, optional(&text()?, nothing)?),
            Self::Parsed(parse, store) => store(draft, parse(&text()?)?),
            Self::Choice(choices, store) => store(draft, choice(&text()?, choices)?),
            Self::Boolean(store) => store(draft, value::boolean(&text()?)?),
            Self::Duration(store) => store(draft, value::duration(&text()?)?),
            Self::Timer(store) => store(draft, timer(&text()?)?),
            Self::Size(store) => store(draft, size(&text()?)?),
            Self::SizeLimit(store) => store(draft, size_limit(&text()?)?),
            Self::CpuLimit(store) => store(draft, limit(&text()?, value::millicpus)?),
            Self::CountLimit(store) => store(draft, limit(&text()?, value::count)?),
            Self::List(store) => store(draft, list()?),
            Self::Rules(store) => store(draft, network::rules(list()?)?),
            Self::Secrets(store) => store(draft, network::secrets(list()?)?),
            Self::Sets(store) => store(draft, network::sets(given)?),
            Self::Map(store) => store(draft, value::map(given)?),
            Self::Mounts(store) => store(draft, mount::parse_all(&list()?, host, base)?),
            Self::VariableNames(store) => store(draft, variable_names(list()?)?),
            Self::Variables(store) => store(draft, variables(given)?),
            Self::Megabytes(store) => store(draft, megabytes(&text()?)?),
            Self::Folder(store) => store(draft, host.absolute(word(&text()?)?.as_ref(), base)?),
            Self::Project(store) => {
                let path = optional(&text()?, "none")?;
                store(draft, path.map(|path| from::named(&path, host, base)).transpose()?);
            }
            Self::DockerVolumes(translate) | Self::DockerArguments(translate) => {
                translate(draft, &list()?, host)?;
            }
        }
        Ok(())
    }

    /// The items of `given`, if this kind is a list.
    pub fn items(&self, given: &Value) -> Option<Checked<Vec<String>>> {
        let split = match self {
            Self::List(_) | Self::Rules(_) | Self::VariableNames(_) => value::split_at_commas,
            Self::Secrets(_) => network::split,
            Self::Mounts(_) | Self::DockerVolumes(_) => mount::split,
            Self::DockerArguments(_) => {
                |text: &str| text.split_whitespace().map(Into::into).collect()
            }
            _ => return None,
        };
        Some(value::list(given, split))
    }
}

pub(super) fn name(text: &str) -> Checked<String> {
    match text.len() {
        0 => Err(Problem::new("it is empty", "give a name, or leave it out for the default")),
        1..=MAX_NAME_BYTES => Ok(text.to_owned()),
        length => Err(Problem::new(
            format!("it is {length} bytes long"),
            format!("a name can have up to {MAX_NAME_BYTES} bytes"),
        )),
    }
}

pub(super) fn word(text: &str) -> Checked<String> {
    if text.trim().contains(char::is_control) {
        return Err(Problem::new("it holds a control character", "write it on one line"));
    }
    name(text.trim())
}

fn optional(text: &str, nothing: &str) -> Checked<Option<String>> {
    let text = text.trim();
    if text.is_empty() || text.eq_ignore_ascii_case(nothing) {
        return Ok(None);
    }
    word(text).map(Some)
}

fn choice(text: &str, choices: &[&'static str]) -> Checked<&'static str> {
    let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim()));
    found.copied().ok_or_else(|| {
        let hint = match closest(text, choices.iter().copied()) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None => format!("write `{}`, say", choices[0]),
        };
        Problem::not(text, &format!("one of {}", choices.join(", ")), hint)
    })
}

pub(super) fn timer(text: &str) -> Checked<Duration> {
    if value::is_none(text) { Ok(Duration::ZERO) } else { value::duration(text) }
}

fn size(text: &str) -> Checked<u64> {
    match value::size(text)? {
        bytes @ MIN_SIZE.. => Ok(bytes),
        bytes @ 6.. if text.trim().parse() == Ok(bytes) => Err(Problem::new(
            format!("{bytes} bytes is too little"),
            format!("add a unit: did you mean `{bytes}m`?"),
        )),
        _ => Err(Problem::not(text, "at least 6m", "write it with a unit, like `512m` or `4g`")),
    }
}

pub(super) fn size_limit(text: &str) -> Checked<Option<u64>> {
    limit(text, value::size)?.map(|_| size(text)).transpose()
}

pub(super) fn megabytes(text: &str) -> Checked<Option<u64>> {
    match text.trim().parse::<f64>() {
        Ok(number) if number > 0.0 => size_limit(&format!("{}m", text.trim())),
        _ => size_limit(text),
    }
}

/// Zero and -1 are no limit too, as in Docker.
pub(super) fn limit(text: &str, parse: fn(&str) -> Checked<u64>) -> Checked<Option<u64>> {
    if value::is_none(text) || text.trim() == "-1" {
        return Ok(None);
    }
    Ok(Some(parse(text)?).filter(|limit| *limit > 0))
}

/// Checks that a process could be given this variable. The problem never quotes a value.
pub(super) fn check_variable(name: &[u8], value: &[u8]) -> Checked<()> {
    let before_sign = name.split(|byte| *byte == b'=').next().unwrap_or_default();
    let shown = || quoted(&String::from_utf8_lossy(before_sign));
    if before_sign.is_empty() {
        Err(Problem::new("a variable has no name", "write NAME=VALUE"))
    } else if before_sign != name {
        Err(Problem::new(format!("{} is followed by `=`", shown()), "give only the name here"))
    } else if name.contains(&0) || value.contains(&0) {
        Err(Problem::new(format!("{} holds a NUL byte", shown()), "encode it, in base64 say"))
    } else {
        Ok(())
    }
}

fn variable_names(names: Vec<String>) -> Checked<Vec<String>> {
    names.iter().try_for_each(|name| check_variable(name.as_bytes(), b""))?;
    Ok(names)
}

fn variables(given: &Value) -> Checked<BTreeMap<String, String>> {
    let variables = value::map(given)?;
    for (name, value) in &variables {
        check_variable(name.as_bytes(), value.as_bytes())?;
    }
    Ok(variables)
}
