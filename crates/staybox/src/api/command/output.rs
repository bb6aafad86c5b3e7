//! How a command ended, and what it wrote.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::path::PathBuf;

use serde::Serialize;

use crate::api::network::Attempt;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exit {
    /// As a shell reports it: 128+N after signal N, 126 if it could not be launched, 127 if it
    /// was not found, and 124 after its timeout.
    pub code: i32,
    /// The signal that ended its main process, which for a script is the shell.
    pub signal: Option<i32>,
    /// Whether its timeout ended it.
    pub timed_out: bool,
    /// Whether it failed, and the kernel killed a process for lack of memory while it ran.
    pub out_of_memory: bool,
}

impl Exit {
    /// Whether the code is zero.
    pub fn success(&self) -> bool {
        self.code == 0
    }

    pub(crate) fn from_guest(exit: staybox_protocol::Exit) -> Self {
        let staybox_protocol::Exit { code, signal, timed_out, out_of_memory } = exit;
        Self { code, signal, timed_out, out_of_memory }
    }
}

/// A command's end and its output, cut to the [limit](crate::Command::output_limit).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub exit: Exit,
    /// What it wrote to stdout.
    pub stdout: Vec<u8>,
    /// What it wrote to stderr.
    pub stderr: Vec<u8>,
    /// How many bytes are missing from `stdout`, at half its length.
    pub stdout_dropped: u64,
    /// How many bytes are missing from `stderr`, at half its length.
    pub stderr_dropped: u64,
    /// If it ran in a [session](crate::Command::session), where the next command there will start.
    pub directory: Option<PathBuf>,
    /// What the sandbox's [rules](crate::Builder::allow) blocked while it ran, whichever process tried.
    pub blocked: Vec<Attempt>,
}

impl Output {
    /// Stdout for reading: invalid UTF-8 is replaced, and a line marks where bytes were dropped.
    pub fn stdout_text(&self) -> Cow<'_, str> {
        text(&self.stdout, self.stdout_dropped)
    }

    /// The same for stderr.
    pub fn stderr_text(&self) -> Cow<'_, str> {
        text(&self.stderr, self.stderr_dropped)
    }
}

fn text(bytes: &[u8], dropped: u64) -> Cow<'_, str> {
    if dropped == 0 {
        return String::from_utf8_lossy(bytes);
    }
    let (head, tail) = bytes.split_at(bytes.len() / 2);
    let [head, tail] = [head, tail].map(String::from_utf8_lossy);
    format!("{head}\n[{dropped} bytes dropped]\n{tail}").into()
}

/// Keeps the head and the tail of a stream of any length.
pub(super) struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    seen: u64,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { limit, head: Vec::new(), tail: VecDeque::new(), seen: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.seen += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(self.limit / 2 - self.head.len()));
        self.head.extend(first);
        let room = self.limit.div_ceil(2);
        let last = &rest[rest.len().saturating_sub(room)..];
        self.tail.drain(..(self.tail.len() + last.len()).saturating_sub(room));
        self.tail.extend(last);
    }

    /// What was kept, and how much was not.
    pub fn finish(mut self) -> (Vec<u8>, u64) {
        self.head.extend(self.tail.make_contiguous().iter());
        let dropped = self.seen - self.head.len() as u64;
        (self.head, dropped)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_text_marks_the_gap() {
        let mut capture = Capture::new(5);
        capture.push(b"0123456789");
        let (kept, dropped) = capture.finish();
        assert_eq!(text(&kept, dropped), "01\n[5 bytes dropped]\n789");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn head_and_tail_are_kept_however_the_stream_is_split(
            chunks in vec(vec(any::<u8>(), 0..20), 0..8),
            limit in 0..80_usize,
        ) {
            let mut capture = Capture::new(limit);
            chunks.iter().for_each(|chunk| capture.push(chunk));
            let mut expected = chunks.concat();
            let dropped = expected.len().saturating_sub(limit);
            if dropped > 0 {
                expected.drain(limit / 2..limit / 2 + dropped);
            }
            prop_assert_eq!(capture.finish(), (expected, dropped as u64));
        }
    }
}
