//! Reads allow-lists, their sets, and secrets.

use std::collections::BTreeMap;

use serde_json::Value;
use staybox_gateway::{BadRule, Rule, Secret};

use super::problem::{Checked, Problem};
use super::value;

pub(super) const PUBLIC: &str = "public";

pub(super) type Sets = BTreeMap<String, Vec<String>>;

/// The set that an item stands for.
pub(super) fn set_name(item: &str) -> Option<&str> {
    item.strip_prefix('@').filter(|name| name.split(':').next() != Some(PUBLIC))
}

/// Sets are spelt out later.
pub(super) fn rules(items: Vec<String>) -> Checked<Vec<String>> {
    let read = |item: String| {
        let item = item.trim().to_ascii_lowercase();
        match Rule::parse(&item) {
            Err(BadRule(hint)) if set_name(&item).is_none() => {
                Err(Problem::not(&item, "a rule", hint))
            }
            _ => Ok(item),
        }
    };
    items.iter().flat_map(|item| value::split_at_commas(item)).map(read).collect()
}

/// One item for each host. The problem quotes nothing, since a user may have written a value.
pub(super) fn secrets(items: Vec<String>) -> Checked<Vec<String>> {
    let mut all = Vec::new();
    for item in items.iter().filter(|item| !item.trim().is_empty()) {
        let (name, hosts) = item.trim().split_once('@').unwrap_or_default();
        for host in hosts.split(',') {
            let secret = format!("{name}@{}", host.trim().to_ascii_lowercase());
            Secret::parse(&secret).map_err(|it| Problem::new("it cannot be read", it.0))?;
            all.push(secret);
        }
    }
    Ok(all)
}

/// Divides at commas, but leaves a secret's further hosts with it.
pub(super) fn split(text: &str) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for part in value::split_at_commas(text) {
        match items.last_mut() {
            Some(last) if !part.contains('@') => *last += &format!(",{part}"),
            _ => items.push(part),
        }
    }
    items
}

pub(super) fn sets(given: &Value) -> Checked<Sets> {
    let bad = || Problem::new("it is no table of lists", r#"write {"python": ["example.com"]}"#);
    let table = match given {
        Value::Null => return Ok(Sets::new()),
        Value::String(text) if value::is_none(text) => return Ok(Sets::new()),
        Value::String(text) => serde_json::from_str(text).map_err(|_| bad())?,
        other => other.as_object().cloned().ok_or_else(bad)?,
    };
    let read = |(name, items): (String, Value)| {
        let items = rules(value::list(&items, value::split_at_commas)?)?;
        if name.eq_ignore_ascii_case(PUBLIC) {
            return Err(Problem::new("`@public` is built in", "give the set another name"));
        }
        match items.iter().find(|item| set_name(item).is_some()) {
            Some(item) => Err(Problem::not(item, "a rule", "a set cannot hold another set")),
            None => Ok((name.to_ascii_lowercase(), items)),
        }
    };
    table.into_iter().map(read).collect()
}
