//! The forms in which a checked value is shown and saved.

use std::path::Path;

use serde_json::Value;

use super::kind::{self, Kind};
use super::problem::Checked;
use super::{Host, mount, network, value};

const MASK: &str = "***";

/// `given` with its key's own type: `"off"` as false, `"5m"` as 300, `"a,b"` as a list.
pub(super) fn typed(kind: &Kind, given: &Value) -> Checked<Value> {
    if let Some(items) = kind.items(given) {
        return items.map(Value::from);
    }
    let text = || value::scalar(given);
    Ok(match kind {
        Kind::Map(_) | Kind::Variables(_) => value::map(given)?.into_iter().collect(),
        Kind::Sets(_) => network::sets(given)?.into_iter().collect(),
        _ if given.is_null() => Value::Null,
        Kind::Name(_) => text()?.into(),
        Kind::Choice(..) => text()?.trim().to_ascii_lowercase().into(),
        Kind::Boolean(_) => value::boolean(&text()?)?.into(),
        Kind::Duration(_) | Kind::Timer(_) => number(kind::timer(&text()?)?.as_secs_f64()),
        Kind::CountLimit(_) => kind::limit(&text()?, value::count)?.unwrap_or(0).into(),
        Kind::Megabytes(_) => kind::megabytes(&text()?)?.unwrap_or(0).div_ceil(1 << 20).into(),
        Kind::CpuLimit(_) => {
            number(kind::limit(&text()?, value::millicpus)?.unwrap_or(0) as f64 / 1000.0)
        }
        _ => text()?.trim().into(),
    })
}

fn number(number: f64) -> Value {
    if number.fract() == 0.0 { (number as u64).into() } else { number.into() }
}

/// A `typed` value without the values of its variables.
pub(super) fn masked(kind: &Kind, mut value: Value) -> Value {
    match (kind, &mut value) {
        (Kind::Variables(_), Value::Object(variables)) => {
            variables.values_mut().for_each(|value| *value = MASK.into());
        }
        (Kind::DockerArguments(_), Value::Array(arguments)) => {
            let mut follows_flag = false;
            for argument in arguments {
                let text = argument.as_str().unwrap_or_default().to_owned();
                let flags = ["--env=", "--env ", "-e=", "-e"];
                let attached = flags.iter().find_map(|flag| text.strip_prefix(flag));
                let variable = if follows_flag { Some(&*text) } else { attached };
                if let Some((_, secret)) = variable.and_then(|it| it.split_once('=')) {
                    *argument = format!("{}{MASK}", &text[..text.len() - secret.len()]).into();
                }
                follows_flag = text == "-e" || text == "--env";
            }
        }
        _ => {}
    }
    value
}

/// Units stay as they were typed. A relative path is made absolute, since in the file it would
/// start from another folder.
pub(super) fn for_toml(kind: &Kind, text: &str, host: &Host) -> Checked<Value> {
    match (kind, typed(kind, &text.into())?) {
        (Kind::Mounts(_), mounts) => anchor_mounts(&mounts, host, |it| it.starts_with('~')),
        (Kind::Project(_), Value::String(path))
            if !value::is_none(&path) && !path.starts_with('~') =>
        {
            Ok(absolute(&path, host)?.into())
        }
        (_, Value::Number(_)) if text.trim().parse::<f64>().is_err() => Ok(text.trim().into()),
        (_, value) => Ok(value),
    }
}

pub(super) fn anchor_mounts(
    mounts: &Value,
    host: &Host,
    stays: fn(&str) -> bool,
) -> Checked<Value> {
    let anchor = |text: &str| match mount::parts(text)?.0 {
        source if stays(source) => Ok(text.to_owned()),
        source => Ok(absolute(source, host)? + &text[source.len()..]),
    };
    mounts.as_array().into_iter().flatten().filter_map(Value::as_str).map(anchor).collect()
}

pub(super) fn absolute(path: &str, host: &Host) -> Checked<String> {
    mount::path_text(host.absolute(Path::new(path), None)?)
}
