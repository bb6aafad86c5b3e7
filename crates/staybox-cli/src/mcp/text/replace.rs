//! Replaces a text in a file, or says why it cannot.

use memchr::memmem;

use super::page::lines_of;

/// How many occurrences an error lists.
const LISTED: usize = 10;
/// How many lines a reply quotes.
const QUOTED_LINES: u64 = 20;

#[derive(Clone, Copy)]
pub enum Which {
    TheOnlyOne,
    /// Unless the file would grow beyond this.
    All {
        max_bytes: usize,
    },
}

pub struct Replaced {
    pub file: Vec<u8>,
    pub count: usize,
    /// The first of the new lines with their neighbours, numbered.
    pub quote: String,
}

/// Every byte outside the occurrences stays as it is. The error is for the model.
pub fn replace(file: &[u8], old: &str, new: &str, which: Which) -> Result<Replaced, String> {
    if old.is_empty() {
        return Err("old_string is empty. To make or overwrite a file, use write_file.".into());
    }
    if old == new {
        return Err("old_string and new_string are the same.".into());
    }

    // read_file does not show carriage returns, so a model cannot be expected to give them.
    let with_returns = with_crlf(old);
    let implies_returns = !old.contains('\r')
        && (is_all_crlf(file) || memmem::find(file, old.as_bytes()).is_none())
        && memmem::find(file, with_returns.as_bytes()).is_some();
    let (sought, new) = match implies_returns {
        true => (with_returns, with_crlf(new)),
        false => (old.to_owned(), new.to_owned()),
    };

    let found = occurrences(file, sought.as_bytes());
    let Some(&at) = found.first() else {
        return Err(format!("old_string is not in the file. {}", near_miss(file, old)));
    };
    let places = || memmem::find_iter(file, &sought);
    let count = places().count();
    let bytes = (file.len() - count * sought.len()).saturating_add(count.saturating_mul(new.len()));
    match which {
        Which::TheOnlyOne if found.len() > 1 => return Err(ambiguity(file, &found)),
        Which::All { max_bytes } if bytes > max_bytes => {
            return Err(format!("The file would grow to {bytes} bytes. Use `run` and sed."));
        }
        _ => {}
    }

    let (mut edited, mut copied) = (Vec::with_capacity(bytes), 0);
    for place in places() {
        edited.extend(&file[copied..place]);
        edited.extend(new.as_bytes());
        copied = place + sought.len();
    }
    edited.extend(&file[copied..]);
    let first = line_at(&edited, at);
    let last = line_at(&edited, at + new.trim_end_matches('\n').len());
    let quote = quote(&edited, first.saturating_sub(2).max(1), last + 2);
    Ok(Replaced { file: edited, count, quote })
}

fn ambiguity(file: &[u8], found: &[usize]) -> String {
    let lines = found.iter().take(LISTED).map(|at| line_at(file, *at).to_string());
    format!(
        "old_string occurs more than once: at lines {}{}. Include enough of the text around it \
         to make it unique, or set replace_all.",
        lines.collect::<Vec<_>>().join(", "),
        if found.len() > LISTED { " and more" } else { "" },
    )
}

/// The first few, overlapping ones included: `aa` is ambiguous in `aaa`.
fn occurrences(file: &[u8], sought: &[u8]) -> Vec<usize> {
    let finder = memmem::Finder::new(sought);
    let next = |previous: &usize| finder.find(&file[previous + 1..]).map(|at| previous + 1 + at);
    std::iter::successors(finder.find(file), next).take(LISTED + 1).collect()
}

/// Points to what was probably meant.
fn near_miss(file: &[u8], old: &str) -> String {
    let has_number = |line: &str| {
        line.split_once('\t').is_some_and(|(number, _)| number.trim().parse::<u64>().is_ok())
    };
    if old.lines().all(has_number) {
        return "Leave out the line numbers that read_file adds.".into();
    }
    let height = old.trim().lines().count() as u64;
    if let Some(at) = find_ignoring_white_space(file, old) {
        let first = line_at(file, at);
        let lines = quote(file, first, first + height - 1);
        return format!("These lines differ from it only in white space:\n{lines}");
    }
    let pieces = old.trim().lines().map(str::trim).zip(0..QUOTED_LINES);
    for (piece, lines_before) in pieces.filter(|(piece, _)| !piece.is_empty()) {
        if let [at] = occurrences(file, piece.as_bytes())[..] {
            let first = line_at(file, at).saturating_sub(lines_before).max(1);
            return format!("Part of it is here:\n{}", quote(file, first, first + height));
        }
    }
    "Read the file again: it may have changed.".into()
}

fn find_ignoring_white_space(file: &[u8], sought: &str) -> Option<usize> {
    let is_visible = |byte: &u8| !byte.is_ascii_whitespace();
    let squeeze = |text: &[u8]| text.iter().copied().filter(is_visible).collect::<Vec<_>>();
    if sought.trim().is_empty() {
        return None;
    }
    let visible_before = memmem::find(&squeeze(file), &squeeze(sought.as_bytes()))?;
    (0..file.len()).filter(|at| is_visible(&file[*at])).nth(visible_before)
}

fn quote(file: &[u8], first: u64, last: u64) -> String {
    lines_of(file, first, last.min(first + QUOTED_LINES - 1))
}

fn line_at(file: &[u8], at: usize) -> u64 {
    memchr::memchr_iter(b'\n', &file[..at]).count() as u64 + 1
}

fn is_all_crlf(file: &[u8]) -> bool {
    let mut breaks = memchr::memchr_iter(b'\n', file).peekable();
    breaks.peek().is_some() && breaks.all(|at| file[..at].ends_with(b"\r"))
}

fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(file: &[u8], old: &str, new: &str) -> Vec<u8> {
        replace(file, old, new, Which::TheOnlyOne).unwrap().file
    }

    fn refusal(file: &str, old: &str) -> String {
        replace(file.as_bytes(), old, "new", Which::TheOnlyOne).err().unwrap()
    }

    #[test]
    fn keeps_the_bytes_that_it_does_not_replace() {
        assert_eq!(
            edited(b"\xef\xbb\xbf\xe9\r\nx\n\xff", "x", "y"),
            b"\xef\xbb\xbf\xe9\r\ny\n\xff"
        );
        assert_eq!(edited(b"x", "x", ""), b"");
    }

    #[test]
    fn line_breaks_follow_the_file_unless_they_are_spelled_out() {
        assert_eq!(edited(b"a\r\nb\r\nc\r\n", "a\nb", "x\ny"), b"x\r\ny\r\nc\r\n");
        assert_eq!(edited(b"a\r\nb\r\n", "a", "x\ny"), b"x\r\ny\r\nb\r\n");
        assert_eq!(edited(b"a\r\nb\r\n", "\nb", ""), b"a\r\n");
        assert_eq!(edited(b"a\r\nb\nc\n", "a\nb", "x\ny"), b"x\r\ny\nc\n");
        assert_eq!(edited(b"a\r\nb\nc\n", "c", "x\ny"), b"a\r\nb\nx\ny\n");
        assert_eq!(edited(b"a\r\nb\r\n", "a\r\n", "a\n"), b"a\nb\r\n");
    }

    #[test]
    fn all_occurrences_are_replaced_once_and_within_a_limit() {
        let all = |file, old, new| {
            replace(file, old, new, Which::All { max_bytes: 12 }).map(|it| (it.file, it.count))
        };
        assert_eq!(all(b"aaa\xffa", "a", "aa"), Ok((b"aaaaaa\xffaa".to_vec(), 4)));
        assert_eq!(all(b"aaa", "aa", ""), Ok((b"a".to_vec(), 1)));
        assert_eq!(all(b"a\r\na\r\n", "a", "x\ny"), Ok((b"x\r\ny\r\nx\r\ny\r\n".to_vec(), 2)));
        assert!(all(b"aaaaaaa", "a", "bb").unwrap_err().contains("14 bytes"));
        assert!(all(b"a", "b", "c").unwrap_err().contains("not in the file"));
    }

    #[test]
    fn quotes_the_result() {
        let quote = replace(b"1\n2\n3\n4\n5\n6\n7\n", "4", "x", Which::TheOnlyOne).unwrap().quote;
        assert_eq!(quote, "     2\t2\n     3\t3\n     4\tx\n     5\t5\n     6\t6\n");
    }

    #[test]
    fn an_ambiguous_text_is_refused_with_its_lines() {
        assert!(refusal("a\nb\na\n", "a").contains("at lines 1, 3."));
        assert!(refusal("aaa", "aa").contains("at lines 1, 1."));
        assert!(refusal(&"a\n".repeat(50), "a").contains("9, 10 and more."));
    }

    #[test]
    fn a_missing_text_is_refused_with_what_is_near() {
        let file = "def f():\n\tx = 1\n\treturn x\n";
        let lines = "     2\t\tx = 1\n     3\t\treturn x\n";
        let spaces = refusal(file, "    x = 1\n    return x");
        assert!(spaces.ends_with(&format!("only in white space:\n{lines}")), "{spaces}");
        let part = refusal(file, "\tx = 2\n\treturn x");
        assert!(part.ends_with(&format!("Part of it is here:\n{lines}")), "{part}");
        assert!(refusal(file, "     1\tdef f():").contains("line numbers"));
        assert!(refusal(file, "absent").contains("Read the file again"));
        assert!(refusal(file, "   ").contains("Read the file again"));
        assert!(refusal(file, "").contains("write_file"));
    }
}
