//! The `platform` key.

use super::problem::{Checked, Problem};
use crate::model::platform::normalize;

pub(super) fn parse(text: &str) -> Checked<Option<String>> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let hint = "write `linux/amd64` or `linux/arm64`, say";
    normalize(text).map(Some).ok_or_else(|| Problem::not(text, "a Linux platform", hint))
}
