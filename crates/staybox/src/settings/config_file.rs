//! Reads `config.toml`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use toml_edit::{Document, Item, TableLike};

use super::entry::{Entry, Origin};
use super::problem::invalid;
use super::text_file::{TextFile, line_at};
use super::{pasted, table};
use crate::base::error::Result;

/// The version of the file's format. A file that gives none is taken to have this one.
pub(super) const VERSION: i64 = 1;
pub(super) const PROFILES: &str = "profiles";

#[derive(Default)]
pub(super) struct ConfigFile {
    pub top: Vec<Entry>,
    profiles: BTreeMap<String, Vec<Entry>>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = TextFile::read_if_present(path)?.text;
        let mut file = Self::default();
        if text.is_empty() {
            return Ok(file);
        }
        let path = Arc::from(path);
        for (name, item) in parse(&text, &path)?.iter() {
            match name {
                "version" => {}
                PROFILES => {
                    for (profile, item) in section(item, PROFILES, &path)?.iter() {
                        file.profiles.insert(profile.to_owned(), entries(item, profile, &path)?);
                    }
                }
                "profile" if item.is_table() => {
                    let first = item.as_table().and_then(|it| it.iter().next());
                    return Err(invalid(
                        format!("`profile` in {} is a section", path.display()),
                        format!("did you mean [{PROFILES}.{}]?", first.map_or("NAME", |it| it.0)),
                    ));
                }
                _ => file.top.push(entry(name, item, name.to_owned(), &path)?),
            }
        }
        Ok(file)
    }

    /// What applies to `profile`, in rising precedence.
    pub fn entries(&self, profile: &str) -> impl DoubleEndedIterator<Item = &Entry> + use<'_> {
        self.top.iter().chain(self.profiles.get(profile).into_iter().flatten())
    }
}

/// Checks the syntax and the version, but no key.
pub(super) fn parse<'a>(text: &'a str, path: &Path) -> Result<Document<&'a str>> {
    let document = Document::parse(text).map_err(|error| {
        // The parser's own report would show the line, which may hold a secret.
        let offset = error.span().map_or(0, |span| span.start);
        let line = line_at(text, offset);
        let written = text.lines().nth(line - 1).unwrap_or_default();
        let key = written.split_once('=').and_then(|(name, _)| table::find(name.trim()));
        let at_key = key.map(|key| format!(" (`{}`)", key.name)).unwrap_or_default();
        let place = format!("line {line}{at_key} of {}", path.display());
        match pasted::problem(written) {
            Some(problem) => invalid(format!("{place} {}", problem.what), problem.hint),
            None => {
                invalid(format!("{place} is not TOML: {}", error.message()), syntax_hint(written))
            }
        }
    })?;
    let number = |item: &Item| item.as_integer().or_else(|| item.as_str()?.parse().ok());
    match document.get("version").map(number) {
        None | Some(Some(VERSION)) => Ok(document),
        Some(Some(newer @ VERSION..)) => Err(invalid(
            format!("{} has `version = {newer}`, and this staybox reads {VERSION}", path.display()),
            "upgrade staybox",
        )),
        Some(_) => Err(invalid(
            format!("bad value for `version` in {}", path.display()),
            format!("write `version = {VERSION}`"),
        )),
    }
}

fn syntax_hint(line: &str) -> &'static str {
    if line.contains('\r') {
        "end lines with LF or CRLF"
    } else if line.trim_end().ends_with('=') || line.trim_end().ends_with("null") {
        "TOML has no null: remove the line to get the default"
    } else {
        r#"write each key once, as `key = "value"`"#
    }
}

fn section<'a>(item: &'a Item, place: &str, path: &Path) -> Result<&'a dyn TableLike> {
    item.as_table_like().ok_or_else(|| not_a_section(place, path))
}

pub(super) fn not_a_section(place: &str, path: &Path) -> crate::base::error::Error {
    invalid(
        format!("`{place}` in {} is not a section", path.display()),
        "put a profile's keys under a line like `[profiles.work]`",
    )
}

fn entries(item: &Item, profile: &str, path: &Arc<Path>) -> Result<Vec<Entry>> {
    let place = format!("{PROFILES}.{profile}");
    let in_profile = |(name, item)| match name {
        "profile" => Err(invalid(
            format!("`profile` is set within [{place}] in {}", path.display()),
            "a profile cannot choose another: move the line above the first section",
        )),
        _ => entry(name, item, format!("{place}.{name}"), path),
    };
    section(item, &place, path)?.iter().map(in_profile).collect()
}

fn entry(name: &str, item: &Item, place: String, path: &Arc<Path>) -> Result<Entry> {
    let key = table::require(name, || match place.strip_suffix(&format!(".{name}")) {
        Some(section) => format!(" under [{section}] in {}", path.display()),
        None => format!(" in {}", path.display()),
    })?;
    Ok(Entry { key, value: json(item), origin: Origin::File { path: path.clone(), place } })
}

fn json(item: &Item) -> Value {
    match (item.as_table_like(), item.as_value()) {
        (Some(table), _) => table.iter().map(|(name, item)| (name, json(item))).collect(),
        (_, Some(value)) => json_value(value),
        // A list of tables, which no key takes.
        _ => Value::Array(vec![Value::Object(serde_json::Map::new())]),
    }
}

fn json_value(value: &toml_edit::Value) -> Value {
    use toml_edit::Value as Toml;
    match value {
        Toml::String(text) => text.value().as_str().into(),
        Toml::Integer(number) => (*number.value()).into(),
        Toml::Float(number) => number.value().to_string().into(),
        Toml::Boolean(on) => (*on.value()).into(),
        Toml::Datetime(time) => time.value().to_string().into(),
        Toml::Array(items) => items.iter().map(json_value).collect(),
        Toml::InlineTable(table) => table.iter().map(|(name, it)| (name, json_value(it))).collect(),
    }
}
