//! `${NAME}`, as each format spells it. Of the host's variables, a file sees only those that the
//! user gives to commands, and they are marked rather than filled in, so that none is stored.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::model::spec::project::VARIABLE_MARK;
use crate::settings::problem::{Checked, Problem, quoted};

/// Linux passes a program no longer value.
const MAX_BYTES: usize = 128 << 10;
const MAX_NESTING: usize = 16;

type Variables = BTreeMap<String, String>;
type Given<'a> = &'a [(OsString, OsString)];

#[derive(Clone)]
pub(super) enum Syntax {
    /// With the values in the project's `.env`.
    Compose { known: Variables },
    /// With `localWorkspaceFolder` and its kin.
    DevContainer { known: Variables },
}

impl Default for Syntax {
    fn default() -> Self {
        Self::Compose { known: Variables::new() }
    }
}

pub(super) fn substitute(text: &str, syntax: &Syntax, given: Given<'_>) -> Checked<String> {
    if text.contains(VARIABLE_MARK) {
        return Err(Problem::new("it holds a NUL byte", ""));
    }
    match syntax {
        Syntax::Compose { known } => compose(text, known, given, 0),
        Syntax::DevContainer { known } => braces(text, |inner| {
            match inner.splitn(3, ':').collect::<Vec<_>>()[..] {
                ["localEnv" | "env", name] => marked(name, given).map(Some).ok_or(withheld(name)),
                ["localEnv" | "env", name, default] => {
                    Ok(marked(name, given).or_else(|| Some(default.to_owned())))
                }
                // Any other is the shell's, or is filled in once the image is known.
                _ => Ok(known.get(inner).cloned()),
            }
        }),
    }
}

/// Fills in `${containerEnv:NAME}`. Absent if the result is too long to be a variable.
pub(crate) fn with_container_variables(text: &str, container: &Variables) -> Option<String> {
    let value = |inner: &str| {
        let reference = inner.strip_prefix("containerEnv:")?;
        let (name, default) = reference.split_once(':').unwrap_or((reference, ""));
        Some(container.get(name).map_or(default, String::as_str).to_owned())
    };
    braces(text, |inner| Ok(value(inner))).ok()
}

/// Replaces each `${…}` for which `value` has one.
fn braces(mut text: &str, value: impl Fn(&str) -> Checked<Option<String>>) -> Checked<String> {
    let mut done = String::new();
    while let Some((before, after)) = text.split_once("${")
        && let Some((inner, rest)) = after.split_once('}')
    {
        push(&mut done, before)?;
        push(&mut done, &value(inner)?.unwrap_or_else(|| format!("${{{inner}}}")))?;
        text = rest;
    }
    push(&mut done, text).map(|()| done)
}

fn compose(mut text: &str, known: &Variables, given: Given<'_>, depth: usize) -> Checked<String> {
    let malformed = || Problem::new("a `${` in it is malformed", "write `$$` for a plain `$`");
    let mut done = String::new();
    while let Some((before, after)) = text.split_once('$') {
        push(&mut done, before)?;
        let (reference, rest) = match after.strip_prefix('{') {
            Some(inside) => closed(inside).filter(|_| depth < MAX_NESTING).ok_or_else(malformed)?,
            None if name_length(after) > 0 => after.split_at(name_length(after)),
            None => {
                done.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
                continue;
            }
        };
        let (name, modifier) = reference.split_at(name_length(reference));
        let granted = given.iter().find(|it| it.0 == name);
        let is_empty =
            granted.map_or(known.get(name).is_some_and(String::is_empty), |it| it.1.is_empty());
        let value = marked(name, given).or_else(|| known.get(name).cloned());
        let (value, modifier) = match modifier.strip_prefix(':') {
            Some(modifier) => (value.filter(|_| !is_empty), modifier),
            None => (value, modifier),
        };
        let piece = match (modifier.split_at_checked(1), value) {
            _ if name.is_empty() => return Err(malformed()),
            (Some(("-", other)), None) | (Some(("+", other)), Some(_)) => {
                compose(other, known, given, depth + 1)?
            }
            (Some(("+", _)), None) => String::new(),
            (Some(("-" | "?", _)), Some(value)) => value,
            (None, Some(value)) if reference == name => value,
            (Some(("?", _)), None) => return Err(withheld(name)),
            (None, None) if reference == name => return Err(withheld(name)),
            _ => return Err(malformed()),
        };
        push(&mut done, &piece)?;
        text = rest;
    }
    push(&mut done, text).map(|()| done)
}

fn name_length(text: &str) -> usize {
    match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => 0,
        false => text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()),
    }
}

/// What is before the brace that closes an open one, and what is after it.
fn closed(text: &str) -> Option<(&str, &str)> {
    let mut open = 1;
    let end = text.find(|character| {
        open += i32::from(character == '{') - i32::from(character == '}');
        open == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

fn marked(name: &str, given: Given<'_>) -> Option<String> {
    given.iter().any(|it| it.0 == name).then(|| format!("{VARIABLE_MARK}{name}{VARIABLE_MARK}"))
}

fn withheld(name: &str) -> Problem {
    Problem::new(
        format!("it reads the host's variable {}", quoted(name)),
        format!("{} grants it", quoted(&format!("-e {name}"))),
    )
}

fn push(text: &mut String, piece: &str) -> Checked<()> {
    if text.len() + piece.len() >= MAX_BYTES {
        return Err(Problem::new("a value in it is over 128 KiB", "keep long text in a file"));
    }
    text.push_str(piece);
    Ok(())
}
