//! Keeps the head and the tail of a text of any length.

use super::fit::MAX_CONTENT_BYTES;

// These leave room for the line between them. The end of an output usually matters more.
const HEAD_BYTES: usize = 11_000;
const TAIL_BYTES: usize = MAX_CONTENT_BYTES - HEAD_BYTES - 500;
/// A cut moves this far, at most, to fall between two lines.
const SLACK_BYTES: usize = 500;

#[derive(Default)]
pub struct Excerpt {
    /// Empty until the text is too long; until then, all of it is in `tail`.
    head: String,
    tail: String,
    characters: u64,
    line_breaks: u64,
}

impl Excerpt {
    /// Adds text. Once there is too much to show, it returns what it has not returned before,
    /// so that the caller can keep the whole elsewhere.
    pub fn push(&mut self, text: String) -> Option<String> {
        self.characters += characters(&text);
        self.line_breaks += line_breaks(&text);
        self.tail += &text;
        if self.head.is_empty() && self.tail.len() <= MAX_CONTENT_BYTES {
            return None;
        }
        let unreturned = if self.head.is_empty() { self.split_off_head() } else { text };
        // Seldom, since it moves the whole tail.
        if self.tail.len() > 16 * TAIL_BYTES {
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - TAIL_BYTES));
        }
        Some(unreturned)
    }

    /// The text, with a line that ends in `whereabouts` in place of what was cut.
    pub fn finish(self, whereabouts: &str) -> String {
        let Self { head, tail, .. } = &self;
        if head.is_empty() {
            return self.tail;
        }
        let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(TAIL_BYTES))..];
        let line_end = tail.find('\n').filter(|at| *at < SLACK_BYTES);
        let tail = &tail[line_end.map_or(0, |at| at + 1)..];

        let missing = self.characters - characters(head) - characters(tail);
        let first = line_breaks(head) + 1;
        let last = self.line_breaks - line_breaks(tail) + u64::from(line_end.is_none());
        let head = head.strip_suffix('\n').unwrap_or(head);
        format!(
            "{head}\n[{missing} characters cut, in lines {first} to {last}. {whereabouts}]\n{tail}"
        )
    }

    /// Returns the text so far.
    fn split_off_head(&mut self) -> String {
        let whole = std::mem::take(&mut self.tail);
        let end = whole.floor_char_boundary(HEAD_BYTES);
        let line_end = whole[..end].rfind('\n').filter(|at| end - at < SLACK_BYTES);
        let (head, tail) = whole.split_at(line_end.map_or(end, |at| at + 1));
        (self.head, self.tail) = (head.to_owned(), tail.to_owned());
        whole
    }
}

fn characters(text: &str) -> u64 {
    text.chars().count() as u64
}

fn line_breaks(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_at_the_limit_is_kept_whole() {
        let text = "é".repeat(MAX_CONTENT_BYTES / 2);
        let mut excerpt = Excerpt::default();
        assert_eq!(excerpt.push(text.clone()), None);
        assert_eq!(excerpt.finish("unused"), text);
    }

    #[test]
    fn the_cut_falls_between_lines_and_names_those_that_are_missing() {
        let lines = || (1..=200_000).map(|number| format!("{number}\n"));
        let mut excerpt = Excerpt::default();
        let returned: String = lines().filter_map(|line| excerpt.push(line)).collect();
        assert_eq!(returned, lines().collect::<String>());
        assert!(excerpt.tail.len() <= 16 * TAIL_BYTES);

        let shown = excerpt.finish("Elsewhere.");
        assert!(shown.starts_with("1\n2\n") && shown.ends_with("\n200000\n"));
        let missing = lines().take(197_501).skip(2_421).map(|line| line.len()).sum::<usize>();
        let cut = format!("[{missing} characters cut, in lines 2422 to 197501. Elsewhere.]");
        assert!(shown.contains(&format!("\n2421\n{cut}\n197502\n")));
    }

    #[test]
    fn one_long_line_is_cut_between_characters() {
        let mut excerpt = Excerpt::default();
        excerpt.push("🦀".repeat(300_000));
        let (head, tail) = ("🦀".repeat(HEAD_BYTES / 4), "🦀".repeat(TAIL_BYTES / 4));
        let expected = format!("{head}\n[292875 characters cut, in lines 1 to 1. Gone.]\n{tail}");
        assert_eq!(excerpt.finish("Gone."), expected);
    }
}
