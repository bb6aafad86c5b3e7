//! Picks a range of lines out of a file of any size, and numbers them.

use std::fmt::Write;

use super::fit::MAX_CONTENT_BYTES;

/// What one line may take of a reply, unless it is asked for alone.
const LINE_BYTES: usize = 2_000;
const LONE_LINE_BYTES: usize = MAX_CONTENT_BYTES - 1_000;

pub struct Page {
    first: u64,
    last: u64,
    /// The number of the line being read.
    number: u64,
    /// As much of that line as can be shown.
    line: Vec<u8>,
    /// How long it is so far.
    line_bytes: u64,
    text: String,
    /// Whether the file goes on, at line `number`, beyond what is shown.
    more: bool,
    cut_a_line: bool,
}

impl Page {
    /// Lines count from 1, and both ends are included.
    pub fn new(first: u64, last: u64) -> Self {
        Self {
            first,
            last,
            number: 1,
            line: Vec::new(),
            line_bytes: 0,
            text: String::new(),
            more: false,
            cut_a_line: false,
        }
    }

    /// Whether the rest of the file would add nothing.
    pub fn is_full(&self) -> bool {
        self.more
    }

    /// Takes the file's next bytes.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.more {
            if self.number > self.last {
                self.more = true;
                return;
            }
            let end = memchr::memchr(b'\n', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            self.line_bytes += piece.len() as u64;
            if self.number >= self.first {
                let limit = if self.first == self.last { LONE_LINE_BYTES } else { LINE_BYTES };
                self.line.extend(piece.iter().take(limit - self.line.len()));
            }
            let Some(end) = end else { return };
            self.end_line();
            bytes = &bytes[end + 1..];
        }
    }

    /// The numbered lines, and how to see what was left out.
    pub fn finish(mut self) -> String {
        if self.line_bytes > 0 && !self.more {
            self.end_line();
        }
        let Self { mut text, number, first, .. } = self;
        if text.is_empty() {
            return match number - 1 {
                0 => "[The file is empty.]".to_owned(),
                lines => format!("[The file ends at line {lines}, before line {first}.]"),
            };
        }
        if self.cut_a_line && first == self.last {
            text += "[For the rest of the line, run `cut -b` or `grep -o`.]\n";
        } else if self.cut_a_line {
            text += "[To see more of a long line, ask for that line alone.]\n";
        }
        if self.more {
            let _ = writeln!(text, "[The file goes on. Continue with start_line={number}.]");
        }
        text
    }

    fn end_line(&mut self) {
        if self.number >= self.first {
            let mut shown = numbered(self.number, &self.line);
            // A control character or a stray byte takes three bytes to show.
            while shown.len() > LONE_LINE_BYTES + 100 {
                self.line.truncate(self.line.len() - (shown.len() - LONE_LINE_BYTES) / 3);
                shown = numbered(self.number, &self.line);
            }
            let hidden = self.line_bytes - self.line.len() as u64;
            if hidden > 0 {
                shown.insert_str(shown.len() - 1, &format!(" [{hidden} more bytes]"));
            }
            if self.text.len() + shown.len() > MAX_CONTENT_BYTES {
                self.more = true;
                return;
            }
            self.text += &shown;
            self.cut_a_line |= hidden > 0;
        }
        self.number += 1;
        self.line.clear();
        self.line_bytes = 0;
    }
}

/// Lines `first` to `last` of a file that is in memory.
pub(super) fn lines_of(file: &[u8], first: u64, last: u64) -> String {
    let mut page = Page::new(first, last);
    page.feed(file);
    page.more = false;
    page.finish()
}

/// A line as `cat -n` shows it, with each control character as its picture, such as `␛`.
fn numbered(number: u64, line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line));
    let visible = line.chars().map(|it| match it {
        '\t' => it,
        '\0'..' ' => char::from_u32(0x2400 + u32::from(it)).unwrap_or(it),
        _ if it.is_control() => char::REPLACEMENT_CHARACTER,
        _ => it,
    });
    format!("{number:>6}\t{}\n", visible.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(file: &[u8], first: u64, last: u64) -> String {
        let read = |size| {
            let mut page = Page::new(first, last);
            file.chunks(size).for_each(|chunk| page.feed(chunk));
            page.finish()
        };
        assert_eq!(read(3), read(65_536));
        read(3)
    }

    #[test]
    fn shows_a_range_and_says_whether_more_follows() {
        let file = b"a\r\n\x1b[0m\xff\nc";
        assert_eq!(page(file, 1, 3), "     1\ta\n     2\t␛[0m\u{fffd}\n     3\tc\n");
        assert_eq!(
            page(file, 1, 1),
            "     1\ta\n[The file goes on. Continue with start_line=2.]\n"
        );
        assert_eq!(page(b"a\n", 1, 1), "     1\ta\n");
        assert_eq!(page(file, 9, u64::MAX), "[The file ends at line 3, before line 9.]");
        assert_eq!(page(b"", 1, u64::MAX), "[The file is empty.]");
    }

    #[test]
    fn following_the_pages_shows_every_line_once() {
        let file: String = (1..=12_000).map(|number| format!("line {number}\n")).collect();
        let (mut seen, mut next) = (String::new(), Some(1));
        while let Some(first) = next {
            let text = page(file.as_bytes(), first, u64::MAX);
            assert!(text.len() <= MAX_CONTENT_BYTES + 100);
            seen.extend(text.split_inclusive('\n').filter_map(|it| Some(it.split_once('\t')?.1)));
            next = text
                .split_once("start_line=")
                .map(|(_, rest)| rest.trim_end_matches(".]\n").parse().unwrap());
        }
        assert_eq!(seen, file);
    }

    #[test]
    fn a_long_line_is_cut_and_less_so_when_asked_for_alone() {
        let file = "x".repeat(100_000) + "\nnext\n";
        assert!(page(file.as_bytes(), 1, 2).contains("x [98000 more bytes]\n     2\tnext\n"));
        assert!(page(file.as_bytes(), 1, 1).contains("x [72000 more bytes]\n"));
        let stray = page(&[0xff; 100_000], 1, 1);
        assert!(stray.contains(" more bytes]\n") && stray.len() < MAX_CONTENT_BYTES);
    }
}
