use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use staybox_monitor::api::{
    Config, Directory, Exit, Failure, Ids, Monitor, Mount, Source, Started, State,
};
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_staybox-monitor");
/// It says that it runs, and then waits for `TERM`.
pub const IDLE: &str = "trap 'exit 3' TERM; : >/shared/ready; sleep 600 & wait";

/// A container with the host's `/usr`, and a folder at `/shared` that the test sees too.
pub struct Fixture {
    pub home: TempDir,
    pub monitor: Monitor,
    pub directory: Directory,
    pub config: Config,
}

impl Fixture {
    pub fn new() -> Self {
        // The commas and colons are what an overlay's options would trip over.
        let prefix = "a,b:c ";
        let home = TempDir::with_prefix_in(prefix, std::env::temp_dir().canonicalize().unwrap());
        let home = home.unwrap();
        let [layer, shared, container] = ["layer", "shared", "container"].map(|name| {
            fs::create_dir(home.path().join(name)).unwrap();
            home.path().join(name)
        });
        for name in ["bin", "lib", "lib64", "sbin"] {
            symlink(format!("usr/{name}"), layer.join(name)).unwrap();
        }
        let name = home.path().file_name().unwrap().to_str().unwrap();
        let config = Config {
            id: name.replace(prefix, "test-"),
            ids: Ids::available(),
            layers: vec![layer],
            program: "/bin/sh".into(),
            env: vec!["PATH=/usr/bin:/usr/sbin".into()],
            hostname: "box".into(),
            mounts: vec![bind("/usr", "/usr", true), bind(shared, "/shared", false)],
            capabilities: ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"]
                .map(String::from)
                .into(),
            ..Config::default()
        };
        Self { home, monitor: Monitor::new(PROGRAM), directory: Directory::new(container), config }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn prepare(&self, script: &str) {
        let args = ["sh", "-ec", script].map(String::from).into();
        self.directory.write_config(&Config { args, ..self.config.clone() }).unwrap();
    }

    pub fn start(&self, script: &str) -> Result<Started, Failure> {
        self.prepare(script);
        self.monitor.start(&self.directory)
    }

    /// Starts a script that makes `/shared/ready`, and waits for that.
    pub fn start_ready(&self, script: &str) {
        let _ = fs::remove_file(self.path("shared/ready"));
        self.start(script).unwrap();
        wait_until("the script is ready", || self.path("shared/ready").exists());
    }

    pub fn state(&self) -> State {
        self.directory.state().unwrap()
    }

    pub fn exit(&self) -> Exit {
        wait_until("it has exited", || matches!(self.state(), State::Exited(_)));
        let State::Exited(exit) = self.state() else { panic!("it runs again") };
        exit
    }

    /// Runs a script that must succeed, and gives its output.
    pub fn output(&self, script: &str) -> String {
        self.start(&format!("exec >/shared/output; {script}")).unwrap();
        let (exit, output) = (self.exit(), fs::read_to_string(self.path("shared/output")));
        assert_eq!(exit.code, 0, "{exit:?} {output:?}");
        output.unwrap()
    }

    pub fn monitor_pid(&self) -> u32 {
        self.directory.monitor_pid().unwrap()
    }

    /// What the latest record says was made, and is still there.
    pub fn cgroups(&self) -> Vec<PathBuf> {
        let json = fs::read(self.directory.path().join("run.json")).unwrap_or_default();
        let run: serde_json::Value = serde_json::from_slice(&json).unwrap_or_default();
        let recorded = run["content"]["cgroups"].as_array().into_iter().flatten();
        recorded.map(|it| PathBuf::from(it.as_str().unwrap())).filter(|it| it.exists()).collect()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let _ = self.directory.stop(Duration::ZERO);
        let _ = self.monitor.delete(self.config.ids, self.home.path());
    }
}

pub fn bind(source: impl Into<PathBuf>, target: &str, read_only: bool) -> Mount {
    Mount { source: Source::Host(source.into()), target: target.into(), read_only }
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A process, and all that descend from it.
pub fn family(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: Vec<(u32, u32)> =
        pids.filter_map(|pid| Some((pid, status(pid, "PPid")?.parse().ok()?))).collect();
    let mut family = vec![pid];
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        family.extend(parents.iter().filter(|it| it.1 == parent).map(|it| it.0));
        next += 1;
    }
    family
}

pub fn status(pid: u32, key: &str) -> Option<String> {
    let text = fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("status")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().into()))
}

pub fn runs(pid: u32) -> bool {
    status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub fn signal(pid: u32, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed()).unwrap();
    rustix::process::kill_process(pid, signal).unwrap();
}
