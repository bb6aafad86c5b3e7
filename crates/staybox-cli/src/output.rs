//! Printing. Data goes to standard output, all else to standard error.
//!
//! Unlike `println!`, nothing here panics on a closed pipe. All but [`bytes`] and [`stderr`] escape
//! control characters, so that no name, and no text from a sandbox, can drive the terminal.

use std::fmt::Display;
use std::io::Write;

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::failure::Failure;
pub(crate) use crate::printable::printable;

/// Writes to standard output, exactly and at once.
pub(crate) fn bytes(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(Failure::writing)
}

/// Writes one line to standard output.
pub(crate) fn line(text: impl Display) -> Result<(), Failure> {
    bytes(format!("{}\n", printable(&text.to_string())).as_bytes())
}

/// Writes a JSON document to standard output.
pub(crate) fn json(value: &impl Serialize) -> Result<(), Failure> {
    bytes(to_json(value)?.as_bytes())
}

/// Writes aligned columns to standard output. The header may be empty.
pub(crate) fn table<Row: IntoIterator<Item = String>>(
    header: &[&str],
    rows: impl IntoIterator<Item = Row>,
) -> Result<(), Failure> {
    bytes(to_table(header, rows).as_bytes())
}

/// Says on standard error what is being done, or has been.
pub(crate) fn say(text: impl Display) {
    stderr(&format!("{}\n", printable(&text.to_string())));
}

pub(crate) fn note(text: impl Display) {
    say(format_args!("note: {text}"));
}

pub(crate) fn warn(text: impl Display) {
    say(format_args!("warning: {text}"));
}

pub(crate) fn hint(text: impl Display) {
    say(format_args!("hint: {text}"));
}

/// Writes to standard error, exactly. If that fails, there is nowhere left to say so.
pub(crate) fn stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// The text, or as much of its start as fits in `limit` characters with an ellipsis.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// A span of time in its largest unit, rounded down: `45s`, `12m`, `3h`, `6d`.
pub(crate) fn duration(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds}s"),
        120..7_200 => format!("{}m", seconds / 60),
        7_200..172_800 => format!("{}h", seconds / 3_600),
        _ => format!("{}d", seconds / 86_400),
    }
}

/// A size such as `1.50 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String, Failure> {
    let text = serde_json::to_string_pretty(value)
        .map_err(|error| Failure::new("cannot express the result as JSON").caused_by(error))?;
    // JSON lets DEL and the C1 controls stand in a string, and terminals obey the latter.
    let mut safe = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        match character {
            '\u{7f}'..='\u{9f}' => safe += &format!("\\u{:04x}", u32::from(character)),
            _ => safe.push(character),
        }
    }
    Ok(safe + "\n")
}

fn to_table<Row: IntoIterator<Item = String>>(
    header: &[&str],
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(&cell)).collect::<Vec<_>>());
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_align_wide_characters_and_escape_controls() {
        let rows = [["日本".to_owned(), "a".to_owned()], ["x\ny".to_owned(), "\x07".to_owned()]];
        assert_eq!(to_table(&["TASK", "N"], rows), "TASK  N\n日本  a\nx\\ny  \\u{7}\n");
    }

    #[test]
    fn json_holds_no_raw_controls_and_keeps_its_value() {
        let name = "a\x1b\u{7f}\u{9b}é";
        let text = to_json(&name).unwrap();
        assert_eq!(text, "\"a\\u001b\\u007f\\u009bé\"\n");
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), name);
    }

    #[test]
    fn durations_use_one_unit() {
        let shown = [0, 119, 120, 7_199, 7_200, 172_799, 604_800].map(duration);
        assert_eq!(shown, ["0s", "119s", "2m", "119m", "2h", "47h", "7d"]);
    }
}
