//! Reads booleans, durations, sizes, lists and maps as people write them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::problem::{Checked, Problem, invalid};

/// Keeps every sum of a time and a setting far from overflow.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);
/// Engines take limits as signed 64-bit numbers, and some double them.
const MAX_SIZE: u64 = 1 << 60;
const MAX_CPUS: f64 = 65_536.0;

/// Reads a duration as settings spell it: seconds (`90`, `0.5`), or with units (`500ms`, `90s`,
/// `5m`, `1h30m`, `7d`, `2w`).
///
/// ```
/// assert_eq!(staybox::parse_duration("1h30m")?.as_secs(), 5400);
/// # Ok::<(), staybox::Error>(())
/// ```
pub fn parse_duration(text: &str) -> crate::base::error::Result<Duration> {
    duration(text).map_err(|problem| invalid(problem.what, problem.hint))
}

/// A single value as text. Null is empty.
pub(super) fn scalar(value: &Value) -> Checked<Cow<'_, str>> {
    match value {
        Value::String(text) => Ok(text.into()),
        Value::Null => Ok("".into()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string().into()),
        Value::Array(_) => Err(Problem::new("it is a list", "give a single value")),
        Value::Object(_) => Err(Problem::new("it is a table", "give a single value")),
    }
}

/// Whether `text` says that there is to be none of something.
pub(super) fn is_none(text: &str) -> bool {
    ["", "none", "null", "off", "false", "unlimited"]
        .iter()
        .any(|word| text.trim().eq_ignore_ascii_case(word))
}

pub(super) fn boolean(text: &str) -> Checked<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(Problem::not(text, "true or false", "write `true` or `false`")),
    }
}

/// Splits a plain decimal number off the front of `text`.
fn leading_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, text[end..].trim_start()))
}

pub(super) fn duration(text: &str) -> Checked<Duration> {
    let hint = "write a number of seconds, or `90s`, `5m`, `2h` or `7d`";
    let seconds = seconds(&text.trim().to_ascii_lowercase())
        .ok_or_else(|| Problem::not(text, "a duration", hint))?;
    Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|duration| *duration <= MAX_DURATION)
        .ok_or_else(|| Problem::not(text, "within 100 years", "write a shorter time"))
}

fn seconds(mut text: &str) -> Option<f64> {
    if let (seconds, "") = leading_number(text)? {
        return Some(seconds);
    }
    let mut total = 0.0;
    while !text.is_empty() {
        let (number, rest) = leading_number(text)?;
        let end = rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len());
        let unit = match &rest[..end] {
            "ms" => 0.001,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            _ => return None,
        };
        total += number * unit;
        text = rest[end..].trim_start();
    }
    Some(total)
}

/// A size in bytes. As in Docker, every unit is a power of 1,024.
pub(super) fn size(text: &str) -> Checked<u64> {
    let bad = || Problem::not(text, "a size", "write it like `512m` or `4g`");
    let (number, unit) = leading_number(text.trim()).ok_or_else(bad)?;
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "ki" | "kib" => 10,
        "m" | "mb" | "mi" | "mib" => 20,
        "g" | "gb" | "gi" | "gib" => 30,
        "t" | "tb" | "ti" | "tib" => 40,
        _ => return Err(bad()),
    };
    match (number * (1u64 << shift) as f64).ceil() as u64 {
        bytes @ ..=MAX_SIZE => Ok(bytes),
        _ => Err(Problem::not(text, "a size that any machine has", "write a smaller one")),
    }
}

/// A number of CPUs in thousandths, from `1.5` or Kubernetes's `1500m`.
pub(super) fn millicpus(text: &str) -> Checked<u64> {
    let cpus = match leading_number(text.trim()) {
        Some((cpus, "")) => Some(cpus),
        Some((thousandths, "m")) => Some(thousandths / 1000.0),
        _ => None,
    };
    cpus.filter(|cpus| *cpus == 0.0 || (0.01..=MAX_CPUS).contains(cpus))
        .map(|cpus| (cpus * 1000.0).round() as u64)
        .ok_or_else(|| Problem::not(text, "a number of CPUs", "write it like `2` or `0.5`"))
}

pub(super) fn count(text: &str) -> Checked<u64> {
    let bad = |_| Problem::not(text, "a count", "write a whole number, or `none` for no limit");
    text.trim().parse::<u32>().map(u64::from).map_err(bad)
}

/// Reads `text` if it looks like JSON. The problem never quotes it: it may hold secrets.
fn embedded_json(text: &str) -> Checked<Option<Value>> {
    if !text.trim_start().starts_with(['[', '{']) {
        return Ok(None);
    }
    serde_json::from_str(text).map(Some).map_err(|error| {
        Problem::new(
            format!("it is not valid JSON (at character {})", error.column()),
            r#"write JSON with double quotes, like ["a", "b"] or {"A": "b"}"#,
        )
    })
}

pub(super) fn split_at_commas(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

/// A list, JSON for one in a string, or else text for `split` to divide.
pub(super) fn list(value: &Value, split: fn(&str) -> Vec<String>) -> Checked<Vec<String>> {
    match value {
        Value::Array(items) => items
            .iter()
            .filter(|item| !item.is_null())
            .map(|item| scalar(item).map(Cow::into_owned))
            .collect::<Checked<_>>()
            .map_err(|_| Problem::new("an item is not text", "put each item in quotes")),
        Value::Object(_) => Err(Problem::new("it is a table", r#"write a list: ["a", "b"]"#)),
        _ => match scalar(value)? {
            text if is_none(&text) => Ok(Vec::new()),
            text => match embedded_json(&text)? {
                Some(json) => list(&json, split),
                None => Ok(split(&text)),
            },
        },
    }
}

/// A table, JSON for one in a string, or a list of `NAME=VALUE`. The problem never quotes a value.
pub(super) fn map(value: &Value) -> Checked<BTreeMap<String, String>> {
    if let Some(json) = value.as_str().map(embedded_json).transpose()?.flatten() {
        return map(&json);
    }
    if let Value::Object(table) = value {
        let pairs = table.iter().filter(|(_, value)| !value.is_null());
        return pairs
            .map(|(name, value)| match scalar(value) {
                Ok(text) => Ok((name.clone(), text.into_owned())),
                Err(_) => Err(Problem::new(
                    format!("the value of `{name}` is not text"),
                    "put it in quotes, and the name too if it has a dot",
                )),
            })
            .collect();
    }
    let items = list(value, split_at_commas)?;
    (1..)
        .zip(&items)
        .map(|(position, item)| match item.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => Err(Problem::new(
                format!("item {position} is not NAME=VALUE"),
                r#"write NAME=VALUE,NAME=VALUE, or JSON if a value has a comma: {"NAME": "a,b"}"#,
            )),
        })
        .collect()
}
