//! Records commands with their status, stdout and stderr, for comparison with a snapshot.

use super::{Fixture, Run};

pub struct Dialogue<'a> {
    fixture: &'a Fixture,
    text: String,
}

impl<'a> Dialogue<'a> {
    pub fn new(fixture: &'a Fixture) -> Self {
        Self { fixture, text: String::new() }
    }

    /// Runs `staybox` with the words of `line`. In the record, `|` marks stdout and `!` stderr.
    #[track_caller]
    pub fn staybox(&mut self, line: &str) -> &mut Self {
        let outcome = self.fixture.staybox(line.split(' ')).outcome();
        self.text += &format!("$ staybox {}\n", line.escape_debug());
        for (mark, stream) in [('|', outcome.stdout), ('!', outcome.stderr)] {
            self.text.extend(stream.lines().map(|line| format!("{mark} {line}\n")));
        }
        self.text += &format!("status {}\n\n", outcome.code);
        self
    }

    /// Compares the record with `snapshots/NAME.snap`, apart from what differs from run to run.
    /// `INSTA_UPDATE=always` rewrites that file.
    #[track_caller]
    pub fn matches(&self, name: &str) {
        let home = self.fixture.home().to_str().unwrap();
        let text = self.text.replace(self.fixture.owner(), "[OWNER]").replace(home, "[HOME]");
        let filters = vec![
            (r"\b[0-9a-f]{64}\b", "[ID]"),
            (r"(-[0-9a-f]{8,})+\b", "-[HASH]"),
            (r"( \d+[smhd]\b)+", " [TIME]"),
            (r#"(_seconds|_millis)": \d+"#, r#"$1": [N]"#),
            (r"Docker \S+ at unix://\S+sock", "[ENGINE]"),
            (r"(system|workspace) [\d.]+ \w*B", "$1 [SIZE]"),
            (r#"(system|workspace)_bytes": \d+"#, r#"${1}_bytes": [N]"#),
            // Columns are as wide as what was filtered out of them.
            (r"([^|!\s]) {2,}", "$1  "),
        ];
        insta::with_settings!({
            filters => filters,
            snapshot_path => "../snapshots",
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, { insta::assert_snapshot!(name, text) });
    }
}
