//! A look into the embedded engine's store, which has no tool but staybox itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use staybox_monitor::api::{Directory, Ids, Monitor, State};

use super::{Seen, Victim};

pub struct Store(PathBuf);

impl Store {
    /// `None` if the URL is another engine's.
    pub fn at(url: &str) -> Option<Self> {
        url.strip_prefix("embedded://").map(|root| Self(root.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The entries of one of its directories, such as `images-1/layers`.
    pub fn entries(&self, part: &str) -> Vec<PathBuf> {
        fs::read_dir(self.0.join(part))
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
            .collect()
    }

    /// The containers of the owners whose names have this in them.
    pub fn containers(&self, owner: &str) -> Vec<Seen> {
        self.labelled(owner).into_iter().map(|(seen, _)| seen).collect()
    }

    /// The same, each with its labels.
    pub fn labelled(&self, owner: &str) -> Vec<(Seen, Value)> {
        let seen = |(directory, record): (Directory, Value)| {
            let state = match directory.state().ok()? {
                State::Created => "created",
                State::Running => "running",
                State::Frozen => "paused",
                State::Changing => "changing",
                State::Exited(_) => "exited",
            };
            let text = |key: &str| record[key].as_str().unwrap().to_owned();
            let seen = Seen { id: text("id"), name: text("name"), state: state.to_owned() };
            Some((seen, record["labels"].clone()))
        };
        self.records().filter(|(_, it)| is_owned(&it["labels"], owner)).filter_map(seen).collect()
    }

    pub fn workspaces(&self, owner: &str) -> Vec<String> {
        let all = self.entries("sandboxes-1/workspaces").into_iter();
        let owned =
            all.filter(|it| read(&it.join("labels.json")).is_some_and(|it| is_owned(&it, owner)));
        owned.map(|path| path.file_name().unwrap().display().to_string()).collect()
    }

    #[track_caller]
    pub fn directory(&self, name: &str) -> Directory {
        self.records().find(|(_, record)| record["name"] == name).expect("no such container").0
    }

    /// All that is stored of a container.
    #[track_caller]
    pub fn inspect(&self, name: &str) -> Value {
        let directory = self.directory(name);
        let file = |name| read(&directory.path().join(name));
        json!({ "record": file("container.json"), "config": file("config.json"), "run": file("run.json") })
    }

    #[track_caller]
    pub fn monitor_pid(&self, name: &str) -> Pid {
        Pid::from_raw(self.directory(name).monitor_pid().unwrap() as i32).unwrap()
    }

    #[track_caller]
    pub fn guest_pid(&self, name: &str) -> Pid {
        guest_of(self.monitor_pid(name)).unwrap()
    }

    /// Returns once the guest has ended.
    pub fn kill_if_running(&self, name: &str, victim: Victim) {
        let record = self.records().find(|(_, record)| record["name"] == name);
        let monitor = record.and_then(|(it, _)| Pid::from_raw(it.monitor_pid()? as i32));
        let Some((monitor, guest)) = monitor.zip(monitor.and_then(guest_of)) else { return };
        let _ = kill_process(if victim == Victim::Guest { guest } else { monitor }, Signal::KILL);
        super::eventually("the guest has ended", || Self::has_ended(guest));
    }

    pub fn has_ended(process: Pid) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", process.as_raw_nonzero()));
        stat.map_or(true, |stat| stat.contains(") Z "))
    }

    /// It thaws when what is returned is dropped, if not before.
    #[track_caller]
    pub fn freeze(&self, name: &str) -> Box<dyn Send> {
        Box::new(self.directory(name).freeze().unwrap())
    }

    #[track_caller]
    pub fn stop(&self, name: &str) {
        self.directory(name).stop(Duration::from_secs(10)).unwrap();
    }

    #[track_caller]
    pub fn kill(&self, name: &str) {
        kill_process(self.guest_pid(name), Signal::KILL).unwrap();
    }

    /// Removes a container in any state, unless it has gone by itself.
    pub fn remove(&self, name: &str) {
        let Some((directory, _)) = self.records().find(|(_, it)| it["name"] == name) else {
            return;
        };
        let trash = self.0.join("sandboxes-1/scratch").join(name);
        super::eventually("the container is removed", || {
            let stopped = directory.stop(Duration::ZERO);
            stopped.and_then(|()| self.monitor().remove(&directory, Ids::available(), &trash))
                != Ok(false)
        });
    }

    pub fn remove_workspace(&self, name: &str) {
        let path = self.0.join("sandboxes-1/workspaces").join(name);
        self.monitor().delete(Ids::available(), &path).unwrap();
    }

    fn monitor(&self) -> Monitor {
        let mut programs = self.entries("sandboxes-1/programs");
        programs.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with("monitor-"));
        programs.sort_by_key(|path| path.metadata().unwrap().modified().unwrap());
        Monitor::new(programs.pop().unwrap())
    }

    fn records(&self) -> impl Iterator<Item = (Directory, Value)> {
        let with_record =
            |path: PathBuf| Some((Directory::new(&path), read(&path.join("container.json"))?));
        self.entries("sandboxes-1/containers").into_iter().filter_map(with_record)
    }
}

fn guest_of(monitor: Pid) -> Option<Pid> {
    let monitor = monitor.as_raw_nonzero();
    let children = fs::read_to_string(format!("/proc/{monitor}/task/{monitor}/children")).ok()?;
    Pid::from_raw(children.trim().parse().ok()?)
}

fn is_owned(labels: &Value, owner: &str) -> bool {
    labels["staybox.owner"].as_str().is_some_and(|label| label.contains(owner))
}

fn read(path: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
