//! Names what comes along with settings that are copied from a web page or a chat. No editor
//! shows it as wrong, and a parser's own message does not say what it is.

use super::problem::Problem;

/// What is wrong with a line that could not be read, if it is one of those things.
pub(super) fn problem(line: &str) -> Option<Problem> {
    let (what, hint) = if is_fence(line) {
        ("is a Markdown code fence", "remove it, and the other one: keep only the lines between")
    } else if line.contains(is_unusual_space) {
        ("has a non-breaking space", "type plain spaces in place of those that were pasted")
    } else if line.contains(['\u{200b}', '\u{2060}', '\u{feff}']) {
        ("has an invisible, zero-width character", "type the line again")
    } else if line.contains(['“', '”', '‘', '’']) {
        ("has a curly quote", "type a plain one")
    } else {
        return None;
    };
    Some(Problem::new(what, hint))
}

pub(super) fn is_fence(line: &str) -> bool {
    ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence))
}

/// Whether a line of YAML has such a space where spaces have a meaning: in its indentation, or
/// after a key's colon or an item's dash.
pub(super) fn has_unusual_layout(line: &str) -> bool {
    let code = line.trim_start_matches([' ', '-']);
    let after_key = code.split_once(':').filter(|(key, _)| !key.contains(['#', '"', '\'', ' ']));
    code.starts_with(is_unusual_space)
        || after_key.is_some_and(|(_, value)| value.starts_with(is_unusual_space))
}

fn is_unusual_space(character: char) -> bool {
    character.is_whitespace() && !character.is_ascii()
}
