//! Reads Hermes's `config.yaml`, and changes one key in it without touching any other byte.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use crate::base::error::{Error, Result};
use crate::settings::pasted;
use crate::settings::problem::invalid;
use crate::settings::text_file::{TextFile, line_ending};

const SECTION: &str = "terminal";

/// The sections that bear on sandboxes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub terminal: Value,
    pub skills: Value,
    pub proxy: Value,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&TextFile::read_if_present(path)?.text, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        // Indented with non-breaking spaces, the keys would be valid, but outside their section.
        let mut lines = (1..).zip(text.lines()).skip_while(|it| !it.1.starts_with("terminal:"));
        let is_within =
            |it: &(usize, &str)| it.1.chars().take(1).all(|it| it.is_whitespace() || it == '#');
        if let Some(error) =
            pasted_in(lines.next().into_iter().chain(lines.take_while(is_within)), path)
        {
            return Err(error);
        }
        // The parser's own report could quote the file, which holds API keys.
        let config =
            parse::<Option<Self>>(text).map(Option::unwrap_or_default).map_err(|error| {
                let place = error.location().map(|it| format!(" at line {}", it.line()));
                pasted_in((1..).zip(text.lines()), path).unwrap_or_else(|| {
                    invalid(
                        format!(
                            "{} is not valid YAML{}",
                            path.display(),
                            place.unwrap_or_default()
                        ),
                        "check the quotes and the indentation there, which must be of spaces",
                    )
                })
            })?;
        if !config.terminal.is_object() && !config.terminal.is_null() {
            return Err(invalid(
                format!("`{SECTION}` in {} is not a section", path.display()),
                "write `terminal:` alone on a line, and `key: value` on indented lines below it",
            ));
        }
        Ok(config)
    }
}

/// The parser may stumble many lines after the cause.
fn pasted_in<'a>(mut lines: impl Iterator<Item = (usize, &'a str)>, path: &Path) -> Option<Error> {
    // An indented fence may be part of a prompt.
    let is_fence = |line: &str| !line.starts_with(' ') && pasted::is_fence(line);
    let (number, line) = lines.find(|(_, it)| is_fence(it) || pasted::has_unusual_layout(it))?;
    let problem = pasted::problem(line)?;
    Some(invalid(format!("line {number} of {} {}", path.display(), problem.what), problem.hint))
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Box<serde_saphyr::Error>> {
    let mut options = serde_saphyr::Options::default();
    // As lenient as Hermes's parser, but a value such as `no` or `007` stays as it was written.
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options).map_err(Box::new)
}

/// `text` with `terminal.NAME` set to `value`, or else removed.
///
/// The edit goes by lines and knows little of YAML, so it stands only if the result parses to
/// the old document with just that change.
pub(in crate::settings) fn edit(
    text: &str,
    name: &str,
    value: Option<&Value>,
    path: &Path,
) -> Result<String> {
    let mut section = match Config::parse(text, path)?.terminal {
        Value::Object(section) => section,
        _ => Map::new(),
    };
    match value {
        Some(value) => drop(section.insert(name.to_owned(), value.clone())),
        None if section.remove(name).is_none() => return Ok(text.to_owned()),
        None => {}
    }
    let document = |text| parse::<Option<Map<String, Value>>>(text).map(Option::unwrap_or_default);
    let edited = Lines::new(text).edit(name, value);
    if let (Ok(mut expected), Ok(found)) = (document(text), document(&edited)) {
        expected.insert(SECTION.to_owned(), section.into());
        if expected == found {
            return Ok(edited);
        }
    }
    Err(invalid(
        format!("cannot change `{SECTION}.{name}` in {} and nothing else", path.display()),
        "edit the file by hand: staybox edits only a plain, indented `terminal:` section, \
         with no braces or anchors",
    ))
}

struct Lines {
    /// Each with its line ending.
    lines: Vec<String>,
    ending: &'static str,
}

impl Lines {
    fn new(text: &str) -> Self {
        Self {
            lines: text.split_inclusive('\n').map(Into::into).collect(),
            ending: line_ending(text),
        }
    }

    fn edit(mut self, name: &str, value: Option<&Value>) -> String {
        let header = self.find(0..self.lines.len(), 0, SECTION).unwrap_or_else(|| {
            let end = self.lines.iter().position(|line| line.trim_end() == "...");
            self.insert(end.unwrap_or(self.lines.len()), format!("{SECTION}:"))
        });
        let first = self.children(header).find(|at| self.indent(*at).is_some());
        let indent = first.and_then(|at| self.indent(at)).unwrap_or(2);
        match (self.find(self.children(header), indent, name), value) {
            (Some(at), Some(value)) => {
                self.remove_children(at);
                self.replace_value(at, &value.to_string());
            }
            (None, Some(value)) => {
                if first.is_none() {
                    self.replace_value(header, "");
                }
                self.insert(self.children(header).end, format!("{:indent$}{name}: {value}", ""));
            }
            (_, None) => {
                while let Some(at) = self.find(self.children(header), indent, name) {
                    self.remove_children(at);
                    self.lines.remove(at);
                }
                // Hermes expects a mapping, which a bare `terminal:` is not.
                if self.children(header).is_empty() {
                    self.replace_value(header, "{}");
                }
            }
        }
        self.lines.concat()
    }

    /// None for a blank line or a comment.
    fn indent(&self, at: usize) -> Option<usize> {
        let line = &self.lines[at];
        let is_content = !line.trim().is_empty() && !line.trim_start().starts_with('#');
        is_content.then(|| line.len() - line.trim_start_matches(' ').len())
    }

    /// The last line that begins the key `name`, since the last is the one in force.
    fn find(&self, mut within: Range<usize>, indent: usize, name: &str) -> Option<usize> {
        within.rfind(|at| {
            let key = self.lines[*at].split_once(':').map(|(key, _)| key.trim());
            self.indent(*at) == Some(indent)
                && key.is_some_and(|key| key.trim_matches(['"', '\'']) == name)
        })
    }

    /// The further lines of the value that begins on line `parent`, up to its last content.
    fn children(&self, parent: usize) -> Range<usize> {
        let outer = self.indent(parent);
        let content = (parent + 1..self.lines.len()).filter(|at| self.indent(*at).is_some());
        let within = content.take_while(|at| {
            let line = self.lines[*at].trim();
            let goes_on = line == "-" || line.starts_with("- ") || line.starts_with([']', '}']);
            self.indent(*at) > outer || (self.indent(*at) == outer && goes_on)
        });
        parent + 1..within.last().unwrap_or(parent) + 1
    }

    fn remove_children(&mut self, parent: usize) {
        let children = self.children(parent);
        let comments = children.clone().filter(|at| self.indent(*at).is_none());
        let comments: Vec<_> = comments.map(|at| self.lines[at].clone()).collect();
        self.lines.splice(children, comments);
    }

    /// Keeps the key, the comment and the line ending.
    fn replace_value(&mut self, at: usize, value: &str) {
        let line = &self.lines[at];
        let start = line.find(':').map_or(0, |colon| colon + 1);
        // A `#` begins a comment only where what is before it is whole, so not within quotes.
        let comment = line
            .match_indices('#')
            .take(32)
            .map(|(at, _)| &line[..at])
            .find(|code| code.ends_with([' ', '\t']) && parse::<Value>(code.trim()).is_ok());
        let end = comment.unwrap_or(line).trim_end().len().max(start);
        let space = if value.is_empty() { "" } else { " " };
        self.lines[at].replace_range(start..end, &format!("{space}{value}"));
    }

    fn insert(&mut self, at: usize, line: String) -> usize {
        if let Some(previous) = self.lines[..at].last_mut().filter(|it| !it.ends_with('\n')) {
            previous.push_str(self.ending);
        }
        self.lines.insert(at, line + self.ending);
        at
    }
}
