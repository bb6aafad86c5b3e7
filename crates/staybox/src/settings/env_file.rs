//! Reads `.env` files: Docker's plain kind, and the kind with `export`, quotes and comments.
//!
//! Nothing is substituted, so a `$` in a password stays a `$`.

use std::path::Path;

use super::problem::{Problem, invalid};
use super::text_file::TextFile;
use super::{Variable, pasted};
use crate::base::error::Result;

/// A name, and its value unless the name stands alone.
pub(super) type Assignment = (String, Option<String>);

/// It holds nothing of the line, which may be a secret.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct BadLine {
    pub number: usize,
    pub what: &'static str,
}

pub(super) fn read(path: &Path) -> Result<Vec<Variable>> {
    let text = TextFile::read(path)?.text;
    parse(&text)
        .into_iter()
        .map(|line| match line {
            Ok((name, Some(value))) => Ok(Variable::Set(name.into(), value.into())),
            Ok((name, None)) => Ok(Variable::Forward(name.into())),
            Err(BadLine { number, what }) => {
                let hint = "write NAME=VALUE, with the whole value in quotes or none of it";
                let pasted = text.lines().nth(number - 1).and_then(pasted::problem);
                let Problem { what, hint } = pasted.unwrap_or_else(|| Problem::new(what, hint));
                Err(invalid(format!("line {number} of {} {what}", path.display()), hint))
            }
        })
        .collect()
}

pub(super) fn parse(text: &str) -> Vec<Result<Assignment, BadLine>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut number) = (text.as_str(), 1);
    let mut assignments = Vec::new();
    while !rest.is_empty() {
        let (line, mut next) = first_line(rest);
        if !is_blank(line) {
            match assignment(rest.trim_start()) {
                Ok((assignment, after)) => {
                    assignments.push(Ok(assignment));
                    next = after;
                }
                Err(what) => assignments.push(Err(BadLine { number, what })),
            }
        }
        number += rest[..rest.len() - next.len()].matches('\n').count();
        rest = next;
    }
    assignments
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\u{a0}')
}

fn without_comment(text: &str) -> &str {
    let comment = text.match_indices('#').find(|(at, _)| text[..*at].ends_with(is_space));
    comment.map_or(text, |(at, _)| &text[..at]).trim()
}

/// The assignment that `text` starts with, and the lines after it.
fn assignment(text: &str) -> Result<(Assignment, &str), &'static str> {
    let (line, next) = first_line(text);
    let code = without_comment(line);
    let (name, has_value) = code.split_once('=').map_or((code, false), |(name, _)| (name, true));
    let name = match name.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if name.chars().all(is_name_character) => name.to_owned(),
        _ => return Err("is not NAME=VALUE"),
    };
    let Some((_, value)) = text.split_once('=').filter(|_| has_value) else {
        return Ok(((name, None), next));
    };
    let mut characters = value.trim_start_matches(is_space).chars();
    let (value, next) = match characters.next() {
        Some(quote @ ('"' | '\'')) => quoted(characters.as_str(), quote)?,
        _ => (without_comment(first_line(value).0).to_owned(), next),
    };
    Ok(((name, Some(value)), next))
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_.-".contains(character)
}

/// The value up to the closing `quote`, which may be lines away, and the lines after it.
fn quoted(text: &str, quote: char) -> Result<(String, &str), &'static str> {
    let unclosed = "has a quote that is never closed";
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next().ok_or(unclosed)? {
            '\\' if quote == '"' => match characters.next().ok_or(unclosed)? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            character if character == quote => break,
            character => value.push(character),
        }
    }
    match first_line(characters.as_str()) {
        (tail, next) if is_blank(tail) => Ok((value, next)),
        _ => Err("has text after its closing quote"),
    }
}
