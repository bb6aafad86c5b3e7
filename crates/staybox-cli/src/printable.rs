//! Makes any text safe for a terminal.

/// The text, with each control character as an escape such as `\n` or `\u{1b}`.
pub(crate) fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut safe, it| {
        if it.is_control() {
            safe.extend(it.escape_default())
        } else {
            safe.push(it)
        }
        safe
    })
}
