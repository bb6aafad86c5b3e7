//! The form in which a value is saved for Hermes.

use serde_json::Value;

use crate::settings::form::{absolute, anchor_mounts, typed};
use crate::settings::kind::Kind;
use crate::settings::problem::{Checked, Problem};
use crate::settings::{Host, mount};

/// Only what Hermes itself can read: no units, no parts of a second, and no `~`.
pub(in crate::settings) fn for_yaml(kind: &Kind, text: &str, host: &Host) -> Checked<Value> {
    match (kind, typed(kind, &text.into())?) {
        (Kind::DockerVolumes(_), mounts) => anchor_mounts(&mounts, host, mount::is_volume_name),
        (Kind::Folder(_), _) => absolute(text.trim(), host).map(Value::from),
        (Kind::Timer(_), seconds) if seconds.is_f64() => {
            Err(Problem::not(text, "a whole number of seconds", "Hermes takes no less: round it"))
        }
        (_, value) => Ok(value),
    }
}
