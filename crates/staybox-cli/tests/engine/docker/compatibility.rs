//! Today's build beside the last release, which `scripts/released` builds.

mod interface;
mod network;
mod sandboxes;
mod settings;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Build {
    Released,
    Today,
}

impl Build {
    fn binary(self) -> PathBuf {
        static RELEASED: LazyLock<PathBuf> = LazyLock::new(|| {
            let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/released");
            // With no deadline: the first call compiles.
            let built = Command::new(script).arg("binary").output().unwrap();
            assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
            String::from_utf8(built.stdout).unwrap().trim_end().into()
        });
        match self {
            Self::Released => RELEASED.clone(),
            Self::Today => binary(),
        }
    }

    /// This build's `staybox`, with the words of `line`.
    fn staybox(self, fx: &Fixture, line: &str) -> Command {
        eprintln!("{self:?}: staybox {line}");
        let mut command = fx.command(self.binary());
        command.args(line.split_whitespace());
        command
    }

    /// Runs a script, which must succeed without a warning or a notice, and gives its stdout.
    #[track_caller]
    fn sh(self, fx: &Fixture, options: &str, script: &str) -> String {
        let outcome = self.staybox(fx, &format!("run {options} -c")).arg(script).outcome();
        assert_eq!((outcome.code, &*outcome.stderr), (0, ""), "{self:?}: {script}");
        outcome.stdout.trim_end().to_owned()
    }
}
