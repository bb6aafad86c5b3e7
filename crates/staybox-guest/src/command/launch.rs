//! From what the host asks for to exactly what is executed.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, MemfdFlags, access, memfd_create};
use staybox_protocol::{Caller, Command, Failure, FailureKind, Program};
use tokio::sync::RwLock;
use tokio::time::Instant;

use super::defaults::{DEFAULT_PATH, Defaults, Environment};
use super::profile::Logins;
use super::running::Running;
use super::stdio::Stdio;
use crate::process::{Helpers, Plan, ProcessTree};
use crate::sys::cgroup::Counter;
use crate::sys::failure::failure;
use crate::sys::users::User;

/// The kernel takes no single variable of 128 KiB.
const LARGEST_SCRIPT_IN_A_VARIABLE: usize = 100 << 10;

/// What it takes to start commands.
pub struct Launcher {
    pub defaults: Defaults,
    pub helpers: &'static Helpers,
    pub oom_kills: Counter,
    pub refused_forks: Counter,
    pub logins: Logins,
    /// Shared by the commands that are being started. Whoever has it alone holds all starts back.
    pub starts: RwLock<()>,
}

/// A command that is ready to start. Its parts may still be changed.
pub struct Launch {
    pub launcher: &'static Launcher,
    /// Its `user`, `directory` and `env` have been worked into the fields below.
    pub command: Command,
    pub user: User,
    pub directory: PathBuf,
    pub env: Environment,
    /// Whether a login shell's variables were asked for.
    pub(super) is_logged_in: bool,
    /// What the program gets as descriptors 3, 4 and so on. Four at most.
    descriptors: Vec<OwnedFd>,
    pub frame: Frame,
}

/// Shell code on either side of the command that runs a script.
#[derive(Default)]
pub struct Frame {
    pub before: String,
    pub after: String,
}

impl Launch {
    pub fn new(
        launcher: &'static Launcher,
        command: Command,
        caller: &Caller,
    ) -> Result<Self, Failure> {
        let (user, mut env) = launcher.defaults.settle(&command, caller)?;
        let directory = OsStr::from_bytes(command.directory.as_deref().unwrap_or_default());
        let directory = launcher.defaults.workdir.join(directory).components().collect();
        env.extend(command.env.iter().cloned());
        Ok(Self {
            launcher,
            command,
            user,
            directory,
            env,
            is_logged_in: false,
            descriptors: Vec::new(),
            frame: Frame::default(),
        })
    }

    pub fn home(&self) -> PathBuf {
        OsStr::from_bytes(self.env.get(&b"HOME"[..]).map_or(b"/", |it| it)).into()
    }

    /// The shell that runs scripts.
    pub fn shell(&self) -> Shell {
        let image_path = self.launcher.defaults.image_path();
        let find = |name: &'static str| {
            let mut paths = [image_path, DEFAULT_PATH].into_iter().flat_map(|it| search(it, name));
            let path = paths.find(|it| it.is_absolute() && access(it, Access::EXEC_OK).is_ok())?;
            Some(Shell { name, path })
        };
        // With neither, the command fails as one that is not found.
        find("bash").or_else(|| find("sh")).unwrap_or(Shell { name: "sh", path: "/bin/sh".into() })
    }

    /// Without `SHELL`, bash starts by searching the user database for one.
    fn announced_shell(&mut self) -> Shell {
        let shell = self.shell();
        self.env.entry("SHELL".into()).or_insert_with(|| shell.path.as_os_str().as_bytes().into());
        shell
    }

    pub async fn start(mut self) -> Result<(Running, Stdio), Failure> {
        let Launcher { helpers, oom_kills, starts, .. } = self.launcher;
        let _starting = starts.read().await;
        let plan = self.plan()?;
        let (stdio, mut descriptors) = Stdio::open(&self.command, &self.user)
            .map_err(|error| failure("cannot open the command's input and output", error))?;
        descriptors.append(&mut self.descriptors);
        let timeout = self.command.timeout_millis.map(Duration::from_millis);
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let earlier_oom_kills = oom_kills.count();
        let tree = ProcessTree::spawn(helpers, &plan, descriptors).await?;
        Ok((Running { tree, deadline, oom_kills, earlier_oom_kills }, stdio))
    }

    pub fn plan(&mut self) -> Result<Plan, Failure> {
        let (paths, args) = match std::mem::replace(&mut self.command.program, Program::Shell) {
            Program::Argv(args) => (self.candidates(&args)?, args),
            Program::Shell => {
                let Shell { name, path } = self.announced_shell();
                (vec![path], vec![name.into()])
            }
            Program::Script(script) => {
                let shell = self.announced_shell();
                let loader = self.hand_over(script, &shell)?;
                (vec![shell.path], vec![shell.name.into(), "-c".into(), loader.into()])
            }
        };
        let directory = self.directory.as_os_str().as_bytes().to_vec();
        self.env.insert("PWD".into(), directory.clone());
        let env = self.env.iter().map(|(name, value)| [name.as_slice(), b"=", value].concat());
        Ok(Plan {
            paths: c_strings(paths.into_iter().map(|it| it.into_os_string().into_vec()))?,
            args: c_strings(args)?,
            env: c_strings(env)?,
            directory: c_string(directory)?,
            user: self.user.clone(),
            inherits_directory: false,
            terminal: self.command.terminal.is_some(),
        })
    }

    /// The files that the first argument may mean.
    fn candidates(&self, args: &[Vec<u8>]) -> Result<Vec<PathBuf>, Failure> {
        let Some(program) = args.first().filter(|it| !it.is_empty()) else {
            return Err(Failure::new(FailureKind::Invalid, "the command names no program"));
        };
        if program.contains(&b'/') {
            return Ok(vec![OsStr::from_bytes(program).into()]);
        }
        let path = self.env.get(&b"PATH"[..]).map_or(DEFAULT_PATH, |it| it);
        Ok(search(path, OsStr::from_bytes(program)).collect())
    }

    /// Puts a script within the shell's reach, and returns the code that runs it. The script is in
    /// no argument, or `pkill -f server; echo done` would kill its own shell.
    fn hand_over(&mut self, script: Vec<u8>, shell: &Shell) -> Result<String, Failure> {
        let Frame { before, after } = &self.frame;
        if script.len() <= LARGEST_SCRIPT_IN_A_VARIABLE {
            self.env.insert("__1".into(), script);
            return Ok(format!(r#"__0=$__1;unset __1;{before}eval "$__0"{after}"#));
        }
        let number = 3 + self.descriptors.len();
        let (path, close) = (format!("/proc/self/fd/{number}"), format!("exec {number}<&-;"));
        // Only bash can read a whole file with no other program's help.
        let (loader, preface) = match shell.name {
            "bash" => {
                (format!(r#"__0=$(<{path});{close}{before}eval "$__0"{after}"#), String::new())
            }
            _ => (format!("{before}. {path}{after}"), close),
        };
        let store = || {
            let mut file = File::from(memfd_create("script", MemfdFlags::CLOEXEC)?);
            file.write_all(preface.as_bytes())?;
            file.write_all(&script).map(|()| file)
        };
        let file = store().map_err(|error| failure("cannot store the script", error))?;
        self.descriptors.push(file.into());
        Ok(loader)
    }
}

pub struct Shell {
    /// `bash` or `sh`.
    pub name: &'static str,
    pub(super) path: PathBuf,
}

fn search(path: &[u8], name: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(OsStr::from_bytes(path)).map(move |directory| directory.join(&name))
}

fn c_string(bytes: Vec<u8>) -> Result<CString, Failure> {
    CString::new(bytes)
        .map_err(|_| Failure::new(FailureKind::Invalid, "the command holds a NUL byte"))
}

fn c_strings(all: impl IntoIterator<Item = Vec<u8>>) -> Result<Vec<CString>, Failure> {
    all.into_iter().map(c_string).collect()
}
