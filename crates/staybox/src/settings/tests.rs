//! Settings from end to end: from variables, files and a builder to what the lifecycle gets.

mod editing;
mod hermes;
mod hermes_editing;
mod mounts;
mod network;
mod pasted;
mod precedence;
mod reference;
mod values;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::{Config, Host, Settings, resolve};
use crate::api::builder::Builder;
use crate::base::error::{ErrorKind, Result};

const CONFIG: &str = ".config/staybox/config.toml";
const SECRET: &str = "hunter2";

/// A user with an empty home, which is also their current folder.
struct World {
    _folder: tempfile::TempDir,
    home: PathBuf,
    host: Host,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl World {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let variables = vec![("HOME".into(), home.clone().into()), ("USER".into(), "alice".into())];
        let host = Host { variables, directory: Some(home.clone()) };
        Self { _folder: folder, home, host, warnings: Arc::default() }
    }

    fn variable(mut self, name: &str, value: &str) -> Self {
        self.host.variables.push((name.into(), value.into()));
        self
    }

    fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.home.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    fn folder(self, path: &str) -> Self {
        std::fs::create_dir_all(self.home.join(path)).unwrap();
        self
    }

    fn cd(mut self, path: &str) -> Self {
        self.host.directory = Some(self.home.join(path));
        self.folder(path)
    }

    fn path(&self, path: &str) -> String {
        self.home.join(path).to_str().unwrap().to_owned()
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.home.join(path)).unwrap()
    }

    #[track_caller]
    fn settings(&self, builder: Builder) -> Settings {
        resolve(&builder.arguments, &self.host).unwrap_or_else(|error| panic!("{error:#}"))
    }

    #[track_caller]
    fn refusal(&self, builder: Builder) -> String {
        self.refused(resolve(&builder.arguments, &self.host))
    }

    /// The message and the hint, with the home as `~`.
    #[track_caller]
    fn refused<T>(&self, result: Result<T>) -> String {
        let error = result.err().expect("it should be refused");
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error:#}");
        assert!(error.hint().is_some_and(|hint| !hint.is_empty()), "{error:#}");
        assert!(!format!("{error:#} {error:?}").contains(SECRET), "{error:#}");
        format!("{error:#}").replace(self.home.to_str().unwrap(), "~")
    }

    fn config(&self, builder: Builder) -> Config {
        let warnings = self.warnings.clone();
        let builder = builder.on_notice(move |it| warnings.lock().unwrap().push(it.to_string()));
        Config { host: self.host.clone(), ..builder.config() }
    }

    fn take_warnings(&self) -> String {
        std::mem::take(&mut *self.warnings.lock().unwrap()).join("\n")
    }

    /// Each mount as `SOURCE:TARGET[:ro]`, with the home as `~`.
    #[track_caller]
    fn mounts(&self, builder: Builder) -> Vec<String> {
        let mounts = self.settings(builder).spec.mounts.into_iter();
        mounts
            .map(|it| {
                format!("{}:{}{}", it.source, it.target, if it.read_only { ":ro" } else { "" })
            })
            .map(|text| text.replace(self.home.to_str().unwrap(), "~"))
            .collect()
    }
}

fn plain() -> Builder {
    Builder::default()
}

fn hermes() -> Builder {
    plain().hermes(true)
}

fn variables(settings: &Settings) -> Vec<String> {
    settings
        .env
        .iter()
        .map(|(name, value)| format!("{}={}", name.display(), value.display()))
        .collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}
