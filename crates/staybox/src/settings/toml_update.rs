//! Changes one key of `config.toml`, and keeps its comments and layout.
//!
//! No other key is checked, so that a file with a bad one can be repaired.

use std::path::Path;

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::config_file::{PROFILES, VERSION, not_a_section, parse};
use super::text_file::line_ending;
use crate::base::error::Result;

/// `text` with `name` set, in `profile`'s section or else at the top.
pub(super) fn set(
    text: &str,
    profile: Option<&str>,
    name: &str,
    value: &Value,
    path: &Path,
) -> Result<String> {
    let mut document = parse(text, path)?.into_mut();
    if text.trim().is_empty() {
        document.insert("version", toml_edit::value(VERSION));
    }
    put(section(&mut document, profile, path)?, name, value);
    Ok(render(&document, text))
}

/// `text` without `name`.
pub(super) fn unset(text: &str, profile: Option<&str>, name: &str, path: &Path) -> Result<String> {
    let document = parse(text, path)?;
    let parent = match profile {
        Some(profile) => document.get(PROFILES).and_then(|profiles| profiles.get(profile)),
        None => Some(document.as_item()),
    };
    let found = parent.and_then(Item::as_table_like).and_then(|it| it.get_key_value(name));
    let Some((key, item)) = found else { return Ok(text.to_owned()) };
    // The editor would take the comments above the key with it, so its lines are cut out instead.
    if parent.is_some_and(Item::is_table)
        && item.is_value()
        && let (Some(key), Some(value)) = (key.span(), item.span())
    {
        let start = text[..key.start].rfind('\n').map_or(0, |at| at + 1);
        let end = text[value.end..].find('\n').map_or(text.len(), |at| value.end + at + 1);
        return Ok([&text[..start], &text[end..]].concat());
    }
    let mut document = document.into_mut();
    section(&mut document, profile, path)?.remove(name);
    Ok(render(&document, text))
}

fn section<'a>(
    document: &'a mut DocumentMut,
    profile: Option<&str>,
    path: &Path,
) -> Result<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in profile.into_iter().flat_map(|profile| [PROFILES, profile]) {
        if !table.contains_key(name) {
            let mut section = Table::new();
            section.set_implicit(true);
            table.insert(name, Item::Table(section));
        }
        let section = table.get_mut(name).and_then(Item::as_table_like_mut);
        table = section.ok_or_else(|| not_a_section(name, path))?;
    }
    Ok(table)
}

fn put(table: &mut dyn TableLike, name: &str, value: &Value) {
    match (table.get_mut(name), value) {
        (Some(Item::Value(old)), _) => {
            let comments = old.decor().clone();
            *old = toml(value);
            *old.decor_mut() = comments;
        }
        (Some(Item::Table(section)), Value::Object(entries)) => {
            section.retain(|name, _| entries.contains_key(name));
            entries.iter().for_each(|(name, value)| put(section, name, value));
        }
        _ => drop(table.insert(name, Item::Value(toml(value)))),
    }
}

fn toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => items.iter().map(toml).collect(),
        Value::Object(table) => table.iter().map(|(name, item)| (name, toml(item))).collect(),
        // JSON's spelling is TOML's too, and keeps a string on one line whatever the line ending.
        _ => value.to_string().replace('\x7f', "\\u007f").parse().unwrap_or_else(|_| "".into()),
    }
}

/// The editor ends every line with LF.
fn render(document: &DocumentMut, original: &str) -> String {
    match line_ending(original) {
        "\n" => document.to_string(),
        ending => document.to_string().replace(ending, "\n").replace('\n', ending),
    }
}
