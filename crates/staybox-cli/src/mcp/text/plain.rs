//! Turns what a program wrote for a terminal into the text that the terminal would be left with.
//!
//! A terminal's own parser will not do: it swallows, and buffers, everything after a string
//! sequence that is never closed. Here a line break ends any sequence.

const BEL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;
const ESC: u8 = 0x1b;

/// A line longer than this is passed on before it ends, and can no longer be redrawn.
const MAX_HELD_BYTES: usize = 16 * 1024;

/// Strips escape sequences and control characters, and keeps the last state of a redrawn line.
#[derive(Default)]
pub struct Plain {
    state: State,
    /// Text not yet passed on.
    held: Vec<u8>,
    /// Where the current line starts in `held`.
    line_start: usize,
    /// Whether the cursor is back at the start of the line, so that more text replaces it.
    returned: bool,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    /// After `ESC`.
    Escape,
    /// After `ESC` and a byte such as `(`, until the final byte.
    Intermediate,
    /// After `ESC [`, with the first number so far.
    Control(u8),
    /// In a title, a link or the like, until `BEL` or `ESC \`.
    String,
}

impl Plain {
    /// Takes any bytes, split anywhere, and gives the text that is now settled.
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        for &byte in bytes {
            self.state = self.advance(byte);
        }
        let mut settled = self.line_start;
        if self.held.len() - settled > MAX_HELD_BYTES {
            settled = self.last_character_start();
        }
        let text = decode(&self.held[..settled]);
        self.held.drain(..settled);
        self.line_start = 0;
        text
    }

    /// Gives the last line, if it had no end.
    pub fn finish(self) -> String {
        decode(&self.held)
    }

    fn advance(&mut self, byte: u8) -> State {
        match (self.state, byte) {
            (_, ESC) => return State::Escape,
            (_, b'\n') => {
                self.held.push(byte);
                self.line_start = self.held.len();
                self.returned = false;
            }
            (State::String, BEL) => {}
            (State::String, _) => return State::String,
            (State::Escape, b'[') => return State::Control(0),
            (State::Escape, b']' | b'P' | b'X' | b'^' | b'_') => return State::String,
            (State::Escape | State::Intermediate, 0x20..=0x2f) => return State::Intermediate,
            (State::Escape | State::Intermediate, 0x30..=0x7e) => {}
            (State::Control(n), b'0'..=b'9') => {
                return State::Control(n.saturating_mul(10).saturating_add(byte - b'0'));
            }
            (State::Control(_), 0x20..=0x3f) => return self.state,
            (State::Control(0 | 1), b'G') | (_, b'\r') => self.returned = true,
            (State::Control(n), b'K') if n == 2 || self.returned => {
                self.held.truncate(self.line_start);
            }
            (State::Control(_), 0x40..=0x7e) => {}
            (_, BACKSPACE) => self.held.truncate(self.last_character_start()),
            (_, b'\t' | 0x20..=0x7e | 0x80..) => {
                if std::mem::take(&mut self.returned) {
                    self.held.truncate(self.line_start);
                }
                self.held.push(byte);
            }
            _ => {}
        }
        State::Text
    }

    fn last_character_start(&self) -> usize {
        let earliest = self.held.len().saturating_sub(4).max(self.line_start);
        let starts_character = |at: &usize| self.held[*at] & 0xc0 != 0x80;
        (earliest..self.held.len()).rfind(starts_character).unwrap_or(earliest)
    }
}

fn decode(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    // The C1 controls, which all start with this byte, can be told from text only once decoded.
    if bytes.contains(&0xc2) {
        return text.replace(|it| matches!(it, '\u{80}'..='\u{9f}'), "");
    }
    text.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut plain = Plain::default();
        let text: String = chunks.into_iter().map(|chunk| plain.feed(chunk)).collect();
        text + &plain.finish()
    }

    #[test]
    fn leaves_what_a_terminal_would_show_however_the_bytes_are_split() {
        let cases: [(&[u8], &str); 12] = [
            (b"\x1b[1;31mred\x1b(B\x1b[m\ttab\n", "red\ttab\n"),
            (b"\x1b]0;title\x07a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "alink"),
            (b"\x1b[?25l\x1b7a\x1bPq#0\x1b\\\x1b8b", "ab"),
            (b"a\x1b]never closed\nb\n", "a\nb\n"),
            (b"one\n 10%\r 55%\r100%\r\ntwo\r\r\n", "one\n100%\ntwo\n"),
            (b"last state\r", "last state"),
            (b"spinner\r\x1b[K\nkept\x1b[K\n", "\nkept\n"),
            (b"old\x1b[1Gnew\nold\x1b[2Knew", "new\nnew"),
            ("a\n\x08-\x08\\\x08é\x08done".as_bytes(), "a\ndone"),
            ("日本語 \u{9b}£\x00\x07\x7f".as_bytes(), "日本語 £"),
            (b"bad \xff byte", "bad \u{fffd} byte"),
            ("\x1b[é".as_bytes(), "é"),
        ];
        for (bytes, expected) in cases {
            assert_eq!(plain([bytes]), expected);
            assert_eq!(plain(bytes.chunks(1)), expected);
        }
    }

    #[test]
    fn an_endless_line_is_passed_on_whole_without_being_held() {
        let line = "é日🦀".repeat(20_000);
        let mut plain = Plain::default();
        let mut text = String::new();
        for chunk in line.as_bytes().chunks(1_001) {
            text += &plain.feed(chunk);
            assert!(plain.held.len() <= MAX_HELD_BYTES);
        }
        assert_eq!(text + &plain.finish(), line);
    }

    #[test]
    fn no_bytes_let_a_control_character_through() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = b"\x1b\x1b[]\\\x07\x08\r\n\xc2\x9b\x00K2Ga";
        for _ in 0..2_000 {
            let bytes: Vec<u8> = (0..40).map(|_| *random.choice(alphabet).unwrap()).collect();
            let text = plain(bytes.chunks(random.usize(1..8)));
            assert!(text.chars().all(|it| it == '\n' || !it.is_control()), "{bytes:?}");
        }
    }
}
