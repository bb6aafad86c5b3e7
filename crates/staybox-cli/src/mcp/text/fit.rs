//! The size of a reply. Some clients cut one near 10,000 tokens, and say little about it.

/// The most bytes of text in one reply.
pub const MAX_REPLY_BYTES: usize = 30_000;
/// What output or a file's lines may take of that. The rest is for the status and for notes.
pub const MAX_CONTENT_BYTES: usize = MAX_REPLY_BYTES - 1_000;

const MARK: &str = "\n[Cut here, to fit the reply.]\n";

/// Cuts the middle out of the longest texts until they fit one reply, each on a line of its own.
/// Tools shorten their content in better ways: this is for what they quote, and for notes.
pub fn fit(texts: &mut [&mut String]) {
    loop {
        let bytes = texts.iter().map(|text| text.len() + 1).sum::<usize>();
        let excess = bytes.saturating_sub(MAX_REPLY_BYTES);
        let Some(text) = texts.iter_mut().max_by_key(|text| text.len()) else { return };
        if excess == 0 || text.len() <= 4 * MARK.len() {
            return;
        }
        let kept = text.len().saturating_sub(excess + MARK.len()).max(text.len() / 2) / 2;
        let middle = text.floor_char_boundary(kept)..text.ceil_char_boundary(text.len() - kept);
        text.replace_range(middle, MARK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_texts_lose_their_middles_and_short_ones_nothing() {
        let long = |count| format!("start{}end", "🦀".repeat(count));
        let (mut first, mut second, mut note) = (long(1_000_000), long(7_000), long(100));
        fit(&mut [&mut first, &mut second, &mut note]);
        let bytes = first.len() + second.len() + note.len();
        assert!((MAX_CONTENT_BYTES..=MAX_REPLY_BYTES).contains(&bytes), "{bytes}");
        for text in [first, second] {
            assert!(text.starts_with("start") && text.ends_with("end"));
            assert_eq!(text.matches(MARK).count(), 1);
        }
        assert_eq!(note, long(100));
    }
}
