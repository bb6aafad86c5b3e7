//! Reads what a shell lists of itself: `declare -p` or `export -p`, `alias -p` and `shopt -p`,
//! `local NAME` for each local, then a line `functions`, their text, and a line `end`.

use std::collections::{BTreeMap, BTreeSet};

use super::secrets::Secrets;
use super::shell::{Key, OPTIONS, Value};

/// The attributes that are kept. With `r`, a mistake would last as long as the session.
const FLAGS: &[u8] = b"Aailnux";
const LONGEST_PATH: usize = 4096;

/// A shell as it ended.
#[derive(Default)]
pub struct Listing {
    pub directory: Option<Vec<u8>>,
    pub values: BTreeMap<Key, Value>,
    /// Variables of a function in which the shell exited. Their global values are unknown.
    pub locals: BTreeSet<Key>,
    pub options: Vec<String>,
    pub functions: Vec<u8>,
}

impl Listing {
    /// `None` unless it is whole.
    pub fn parse(text: &[u8], secrets: &Secrets) -> Option<Self> {
        let mut rest = text.strip_suffix(b"end\n")?;
        let mut listing = Self::default();
        loop {
            let (words, length) = statement(rest)?;
            let source;
            (source, rest) = (&rest[..length], &rest[length + 1..]);
            match words.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
                [b"functions"] => return Some(Self { functions: rest.to_vec(), ..listing }),
                [b"local", name] => drop(listing.locals.insert(Key::Variable(name.to_vec()))),
                [b"export", word] => listing.scalar(b"x", word),
                [b"declare", flags, word] if !is_array(flags) => listing.scalar(flags, word),
                // An array stays in the shell's own words, where a secret cannot be replaced.
                [b"declare", flags, word, ..] if !secrets.appear_in(&words.join(&b' ')) => {
                    let elements = split(source).map_or(&b"()"[..], |(_, elements)| elements);
                    listing.variable(split(word).map_or(word, |(name, _)| name), flags, elements);
                }
                [b"alias", .., word] => {
                    let (name, text) = split(word)?;
                    let value = Value { flags: String::new(), bytes: text.to_vec() };
                    listing.values.insert(Key::Alias(name.to_vec()), value);
                }
                [b"shopt", b"-s", name] => {
                    let known = OPTIONS.into_iter().find(|it| it.as_bytes() == name);
                    listing.options.extend(known.map(str::to_owned));
                }
                _ => {}
            }
        }
    }

    fn scalar(&mut self, flags: &[u8], assignment: &[u8]) {
        match split(assignment) {
            Some((b"PWD", path)) if path.starts_with(b"/") && path.len() < LONGEST_PATH => {
                self.directory = Some(path.to_vec());
            }
            Some((name, value)) => self.variable(name, flags, value),
            None => {}
        }
    }

    fn variable(&mut self, name: &[u8], flags: &[u8], bytes: &[u8]) {
        if is_carried(name, flags.contains(&b'x')) {
            let flags = FLAGS.iter().filter(|it| flags.contains(it)).map(|&it| char::from(it));
            let value = Value { flags: flags.collect(), bytes: bytes.to_vec() };
            self.values.insert(Key::Variable(name.to_vec()), value);
        }
    }
}

/// Whether a variable is the user's, and not one that each shell sets for itself.
pub fn is_carried(name: &[u8], is_exported: bool) -> bool {
    let Ok(name) = str::from_utf8(name) else { return false };
    match name {
        "BASH_ENV" => true,
        "_" | "__0" | "__1" | "__2" | "__3" | "__4" | "BASH" | "BASHOPTS" | "BASHPID"
        | "DIRSTACK" | "EPOCHREALTIME" | "EPOCHSECONDS" | "FUNCNAME" | "GROUPS" | "HISTCMD"
        | "IFS" | "LINENO" | "OPTERR" | "OPTIND" | "PIPESTATUS" | "POSIXLY_CORRECT" | "PPID"
        | "PWD" | "RANDOM" | "SECONDS" | "SHELLOPTS" | "SHLVL" | "SRANDOM" | "UID" | "EUID" => {
            false
        }
        "COLUMNS" | "COMP_WORDBREAKS" | "HOSTNAME" | "HOSTTYPE" | "LINES" | "MACHTYPE"
        | "OSTYPE" | "PS4" | "SHELL" | "TERM" => is_exported,
        _ => {
            !name.starts_with("BASH_")
                && name.starts_with(|it: char| !it.is_ascii_digit())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        }
    }
}

fn is_array(flags: &[u8]) -> bool {
    flags.contains(&b'a') || flags.contains(&b'A')
}

fn split(assignment: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = assignment.iter().position(|&byte| byte == b'=')?;
    Some((&assignment[..at], &assignment[at + 1..]))
}

/// The words up to the first newline outside quotes, and where that is.
fn statement(text: &[u8]) -> Option<(Vec<Vec<u8>>, usize)> {
    let (mut words, mut word, mut rest) = (Vec::new(), Vec::new(), text);
    loop {
        match *rest.split_off_first()? {
            b'\n' => {
                words.push(word);
                return Some((words, text.len() - rest.len() - 1));
            }
            b' ' => words.push(std::mem::take(&mut word)),
            b'\\' => word.push(*rest.split_off_first()?),
            b'\'' => quotation(&mut rest, b'\'', &mut word, |_| Some(b'\\'))?,
            b'"' => quotation(&mut rest, b'"', &mut word, escape_in_double_quotes)?,
            b'$' if rest.starts_with(b"'") => {
                rest = &rest[1..];
                quotation(&mut rest, b'\'', &mut word, escape_as_in_c)?;
            }
            byte => word.push(byte),
        }
    }
}

/// Reads up to the closing quote. `escape` reads what follows a backslash.
fn quotation(
    rest: &mut &[u8],
    quote: u8,
    word: &mut Vec<u8>,
    escape: fn(&mut &[u8]) -> Option<u8>,
) -> Option<()> {
    loop {
        match *rest.split_off_first()? {
            byte if byte == quote => return Some(()),
            b'\\' => word.push(escape(rest)?),
            byte => word.push(byte),
        }
    }
}

fn escape_in_double_quotes(rest: &mut &[u8]) -> Option<u8> {
    if b"$`\"\\".contains(rest.first()?) { rest.split_off_first().copied() } else { Some(b'\\') }
}

fn escape_as_in_c(rest: &mut &[u8]) -> Option<u8> {
    let digits = rest.iter().take(3).take_while(|it| (b'0'..=b'7').contains(it)).count();
    if digits > 0 {
        return u8::from_str_radix(str::from_utf8(rest.split_off(..digits)?).ok()?, 8).ok();
    }
    Some(match *rest.split_off_first()? {
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' | b'E' => 0x1b,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(statements: &str) -> Option<Listing> {
        Listing::parse(statements.as_bytes(), &Secrets::new(&[], |_| false))
    }

    #[test]
    fn each_shells_way_of_quoting_is_read() {
        let ways = [
            "declare -rx V=\"it's\n\\$\\\\é\"",
            r"declare -x V=$'it\'s\n$\\\303\251'",
            "export V='it'\"'\"'s\n$\\é'",
        ];
        for way in ways {
            let values = parse(&format!("{way}\nfunctions\nend\n")).unwrap().values;
            let value = Value { flags: "x".into(), bytes: "it's\n$\\é".into() };
            assert_eq!(values, [(Key::Variable(b"V".into()), value)].into(), "{way}");
        }
    }

    #[test]
    fn a_listing_that_was_cut_short_is_none() {
        let whole = "declare -- V=\"\nfunctions\nend\n\"\nfunctions\nf () { :; }\nend\n";
        assert_eq!(parse(whole).unwrap().functions, b"f () { :; }\n");
        assert!((0..whole.len()).all(|length| parse(&whole[..length]).is_none()));
    }
}
