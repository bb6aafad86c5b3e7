//! The lifecycle is the same in Hermes mode, under other labels and keys.

use std::path::PathBuf;

use super::{Engine, Fixture, Run, image};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Native,
    Hermes,
}

impl Mode {
    /// Each mode with a fixture in it. Hermes's is tested where Hermes is likely to run.
    pub fn each() -> impl Iterator<Item = (Self, Fixture)> {
        let engine = Engine::under_test();
        let hermes = [Engine::Docker, Engine::Embedded].contains(&engine).then_some(Self::Hermes);
        [Self::Native].into_iter().chain(hermes).map(|mode| (mode, mode.fixture()))
    }

    pub fn fixture(self) -> Fixture {
        eprintln!("in {self:?} mode");
        let fixture = Fixture::new().with("image", image::BUSYBOX);
        if self == Self::Native {
            return fixture;
        }
        std::fs::create_dir_all(Self::hermes_root(&fixture).join("profiles/other")).unwrap();
        fixture.with("hermes", "true")
    }

    pub fn hermes_root(fixture: &Fixture) -> PathBuf {
        fixture.home().join(".hermes")
    }

    /// The marker, task and profile labels.
    pub fn labels(self) -> [&'static str; 3] {
        match self {
            Self::Native => ["staybox", "staybox.task", "staybox.profile"],
            Self::Hermes => ["hermes-agent", "hermes-task-id", "hermes-profile"],
        }
    }

    /// Writes a setting to the mode's own file, under the mode's own name for it.
    pub fn set(self, fixture: &Fixture, key: &str, value: &str) {
        let key = match (self, key) {
            (Self::Native, _) => key.to_owned(),
            (Self::Hermes, "lifetime_seconds" | "container_persistent") => {
                format!("terminal.{key}")
            }
            (Self::Hermes, _) => format!("terminal.docker_{key}"),
        };
        fixture.staybox(["config", "set", &key, value]).succeeds();
    }
}
