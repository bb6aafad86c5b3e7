//! The output of a build or a set-up command, told line by line.

use std::collections::VecDeque;

use super::notice::{Notice, Notifier};

const MAX_LINE_BYTES: usize = 1000;
/// As many as an error repeats.
const KEPT_LINES: usize = 4;

pub(crate) struct Progress<'a> {
    notifier: &'a Notifier,
    line: Vec<u8>,
    last: VecDeque<String>,
}

impl<'a> Progress<'a> {
    pub fn new(notifier: &'a Notifier) -> Self {
        Self { notifier, line: Vec::new(), last: VecDeque::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                b'\n' | b'\r' => self.end_line(),
                _ if self.line.len() < MAX_LINE_BYTES => self.line.push(byte),
                _ => {}
            }
        }
    }

    /// Gives the last lines, as one.
    pub fn finish(mut self) -> String {
        self.end_line();
        Vec::from(self.last).join(" | ")
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let line = anstream::adapter::strip_str(&String::from_utf8_lossy(&line)).to_string();
        if !line.trim().is_empty() {
            if self.last.len() == KEPT_LINES {
                self.last.pop_front();
            }
            self.last.push_back(line.trim().to_owned());
            self.notifier.send(Notice::Progress(line.replace('\t', "    ")));
        }
    }
}
