//! What the formats share: the limits on a file, and the account of what it is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::substitution::{Syntax, substitute};
use crate::base::error::Result;
use crate::model::definition::Definition;
use crate::model::spec::Spec;
use crate::model::spec::project::fill;
use crate::settings::mount::real_path;
use crate::settings::problem::{Checked, Problem, invalid, quoted};
use crate::settings::text_file::TextFile;
use crate::settings::{kind, value};

/// The most refusals that one message spells out.
const MAX_LISTED: usize = 12;

/// What the user has given the sandbox, and a file may therefore ask for.
#[derive(Clone, Copy)]
pub(crate) struct Grants<'a> {
    pub spec: &'a Spec,
    pub variables: &'a [(OsString, OsString)],
    /// The user's, which is never a project.
    pub home: &'a Path,
}

pub(super) struct Reader<'a> {
    pub found: Definition,
    pub grants: Grants<'a>,
    pub syntax: Syntax,
    /// Where relative paths start.
    pub base: PathBuf,
    pub root: PathBuf,
    file: &'a Path,
    skip: &'a BTreeSet<String>,
    pub refusals: Vec<(String, Problem)>,
}

impl<'a> Reader<'a> {
    pub fn new(
        file: &'a Path,
        root: PathBuf,
        skip: &'a BTreeSet<String>,
        grants: Grants<'a>,
    ) -> Self {
        let (base, syntax) = (file.parent().unwrap_or(file).to_owned(), Syntax::default());
        let (found, refusals) = Default::default();
        Self { found, grants, syntax, base, root, file, skip, refusals }
    }

    pub fn skips(&self, key: &str) -> bool {
        self.skip.contains(key)
    }

    /// Notes a refusal of `key` or of a part of it, and goes on, so that all are told at once.
    pub fn note(&mut self, key: &str, outcome: Checked<()>) {
        if let Err(problem) = outcome
            && !self.skips(key)
        {
            self.refusals.push((key.to_owned(), problem));
        }
    }

    pub fn warn(&mut self, key: &str, what: &str) {
        let warning = format!("{} in {} {what}", quoted(key), self.file.display());
        if !self.skips(key) && !self.found.warnings.contains(&warning) {
            self.found.warnings.push(warning);
        }
    }

    /// A single value, in which the caller's variables are only marked.
    pub fn template(&self, given: &Value) -> Checked<String> {
        substitute(&value::scalar(given)?, &self.syntax, self.grants.variables)
    }

    pub fn text(&self, given: &Value) -> Checked<String> {
        Ok(fill(&self.template(given)?, self.grants.variables).unwrap_or_default())
    }

    /// A single value on one line, or nothing if it is empty.
    pub fn word(&self, given: &Value) -> Checked<Option<String>> {
        let text = self.text(given)?;
        (!text.trim().is_empty()).then(|| kind::word(&text)).transpose()
    }

    pub fn directory(&self, given: &Value) -> Checked<Option<String>> {
        match self.word(given)? {
            Some(path) if !path.starts_with('/') => Err(Problem::not(&path, "absolute", "")),
            path => Ok(path),
        }
    }

    /// The real place of a path that the file names, which the sandbox could be given anyway.
    pub fn readable(&self, path: &Path) -> Checked<PathBuf> {
        let real = self.resolve(path);
        let mut mounted = self.grants.spec.mounts.iter().filter(|it| it.is_host_path());
        if real.starts_with(&self.root) || mounted.any(|it| real.starts_with(&it.source)) {
            return Ok(real);
        }
        Err(outside(&real, &format!("{}:/mnt:ro", real.display())))
    }

    pub fn resolve(&self, path: &Path) -> PathBuf {
        let from_home = path.strip_prefix("~").map(|rest| self.grants.home.join(rest));
        let real = real_path(&from_home.unwrap_or_else(|_| self.base.join(path)));
        // Past a folder that does not exist, `..` is still there, and could lead anywhere.
        real_path(&real.components().fold(PathBuf::new(), |mut path, part| {
            match part {
                std::path::Component::ParentDir => drop(path.pop()),
                _ => path.push(part),
            }
            path
        }))
    }

    /// Only a plain file will do: opening a FIFO would hang.
    pub fn file(&self, path: &Path) -> Checked<PathBuf> {
        let real = self.readable(path)?;
        match real.is_file() {
            true => Ok(real),
            false => Err(Problem::new(format!("there is no file {}", shown(&real)), "create it")),
        }
    }

    pub fn load(&self, path: &Path) -> Result<String> {
        let real = self.file(path).map_err(|problem| {
            invalid(format!("cannot use {}: {}", path.display(), problem.what), problem.hint)
        })?;
        Ok(TextFile::read(&real)?.text)
    }

    /// The variables in a table, or in a list of `NAME[=VALUE]`. A bare name takes the value of
    /// that name, if there is one.
    pub fn variables(&mut self, key: &str, given: &Value) -> BTreeMap<String, String> {
        let pairs: Vec<(String, Value)> = match given {
            Value::Object(table) => table.clone().into_iter().collect(),
            _ => items(given).iter().map(assignment).collect(),
        };
        let mut variables = BTreeMap::new();
        for (name, value) in pairs {
            let outcome = self.variable(&name, &value).map(|it| variables.extend(it));
            // The user's own value wins, so the file's need not be had.
            if !self.grants.variables.iter().any(|it| it.0 == *name) {
                self.note(key, outcome);
            }
        }
        variables
    }

    fn variable(&self, name: &str, given: &Value) -> Checked<Option<(String, String)>> {
        kind::check_variable(name.as_bytes(), b"")?;
        let value = match (given, &self.syntax) {
            (Value::Null, Syntax::DevContainer { .. }) => return Ok(None),
            (Value::Null, Syntax::Compose { .. }) => self.template(&format!("${{{name}}}").into()),
            _ => self.template(given),
        };
        Ok(Some((name.to_owned(), value?)))
    }

    pub fn finish(mut self, has_own_image: bool) -> Result<Definition> {
        if has_own_image {
            (self.found.image, self.found.build) = (None, None);
            self.refusals.retain(|(key, _)| !["image", "build"].contains(&key.as_str()));
        } else if let Some(mut build) = self.found.build.take() {
            // A symlink or a default may lead out of the project, too.
            let checked = self.file(&build.context.join(&build.dockerfile)).and_then(|file| {
                (build.context, build.dockerfile) = (self.readable(&build.context)?, file);
                Ok(())
            });
            match checked {
                Ok(()) => {
                    build.text = TextFile::read_any_text(&build.dockerfile)?;
                    self.found.build = Some(build);
                }
                Err(problem) => self.note("build", Err(problem)),
            }
        }
        let file = self.file.display();
        if !self.refusals.is_empty() {
            let (reasons, hint) = explain(&self.refusals);
            return Err(invalid(format!("cannot use {file}: {reasons}"), hint));
        }
        if !has_own_image && self.found.image.is_none() && self.found.build.is_none() {
            let message = format!("{file} names neither an image nor a Dockerfile");
            return Err(invalid(message, "add `image` or `build` to it, or give --image too"));
        }
        Ok(self.found)
    }
}

fn explain(refusals: &[(String, Problem)]) -> (String, String) {
    let listed = &refusals[..refusals.len().min(MAX_LISTED)];
    let mut reasons: Vec<_> =
        listed.iter().map(|(key, it)| format!("{}: {}", quoted(key), it.what)).collect();
    if refusals.len() > listed.len() {
        reasons.push(format!("and {} more", refusals.len() - listed.len()));
    }
    let mut hints = Vec::new();
    for hint in listed.iter().map(|it| &*it.1.hint).filter(|hint| !hint.is_empty()) {
        hints.extend((!hints.contains(&hint)).then_some(hint));
    }
    let is_plain = |key: &&str| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let keys: BTreeSet<_> = listed.iter().map(|it| &*it.0).filter(is_plain).collect();
    let skip =
        format!("`--from-skip {}` goes on without what is refused", Vec::from_iter(keys).join(","));
    hints.push(&skip);
    (reasons.join("; "), hints.join("; "))
}

/// `NAME=VALUE` or `NAME`.
fn assignment(item: &Value) -> (String, Value) {
    let text = value::scalar(item).unwrap_or_default();
    let (name, value) = text.split_once('=').map_or((&*text, None), |it| (it.0, Some(it.1)));
    (name.to_owned(), value.into())
}

/// The items of a list. Anything else is a list of one.
pub(super) fn items(given: &Value) -> &[Value] {
    match given {
        Value::Array(items) => items,
        Value::Null => &[],
        _ => std::slice::from_ref(given),
    }
}

pub(super) fn table(given: &Value) -> Checked<&Map<String, Value>> {
    given.as_object().ok_or_else(|| Problem::new("it is not a table of keys and values", ""))
}

/// The entries of a table that say anything: `"features": {}` and `privileged: false` do not.
pub(super) fn entries(table: &Map<String, Value>) -> impl Iterator<Item = (&str, &Value)> {
    let says_something = |(key, value): &(&String, &Value)| match value {
        _ if key.starts_with("x-") => false,
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(table) => !table.is_empty(),
        _ => true,
    };
    table.iter().filter(says_something).map(|(key, value)| (key.as_str(), value))
}

pub(super) fn unsupported<T>() -> Checked<T> {
    Err(Problem::new("it is not supported", ""))
}

pub(super) fn unsupported_part<T>(name: &str) -> Checked<T> {
    Err(Problem::new(format!("{} is not supported", quoted(name)), ""))
}

pub(super) fn privilege<T>() -> Checked<T> {
    Err(Problem::new("a file cannot give the sandbox a privilege", ""))
}

/// `mount` is the flag's value that would grant `path`.
pub(super) fn outside(path: &Path, mount: &str) -> Problem {
    let what = format!("{} is outside the project", shown(path));
    Problem::new(what, format!("{} grants it", quoted(&format!("--mount {mount}"))))
}

pub(super) fn shown(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}
