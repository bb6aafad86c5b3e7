//! A task that one worker has to itself, and so knows what it must hold. It is saved, restored,
//! forked and updated, while its client or its sandbox is killed at random moments.
//!
//! Its owner is another, so that no `reap --max-age=0` may sweep it.

use std::collections::VecDeque;
use std::process::Command;
use std::time::Duration;

use super::ground::Harm;
use super::{Campaign, exits_with};
use crate::support::*;

const TASKS: [&str; 4] = ["kept-1", "kept-2", "kept-3", "kept-4"];
const MOST_SNAPSHOTS: usize = 4;

pub fn staybox(fx: &Fixture, args: &[&str]) -> Command {
    let mut command = fx.staybox(args);
    command.env("STAYBOX_OWNER", format!("{}-kept", fx.owner()));
    command
}

pub struct Keeper<'a> {
    campaign: &'a Campaign<'a>,
    task: &'static str,
    /// Whether it has an allow-list, and not `--network none`.
    has_rules: bool,
    /// Whether the flag that confines it has stuck. It is never given again.
    is_confined: bool,
    /// The number that a file of its workspace and one of its system both hold. Two after a restore
    /// that may not have happened, and none after a write that failed.
    versions: Vec<usize>,
    snapshots: VecDeque<Snapshot>,
    random: fastrand::Rng,
}

struct Snapshot {
    name: String,
    version: usize,
    is_certain: bool,
}

impl<'a> Keeper<'a> {
    pub fn new(campaign: &'a Campaign, number: usize, random: fastrand::Rng) -> Self {
        Self {
            campaign,
            task: TASKS[number],
            has_rules: number.is_multiple_of(2),
            is_confined: false,
            versions: Vec::new(),
            snapshots: VecDeque::new(),
            random,
        }
    }

    pub fn operate(&mut self, turn: usize) {
        match (&self.versions[..], self.random.u8(..13)) {
            ([_, _, ..], _) => {}
            ([], _) | (_, 0..3) => self.write(turn),
            (&[version], 3..6) => self.save(turn, version),
            (_, 6 | 7) => self.restore(),
            (&[version], 8) => self.fork(turn, version),
            (_, 9) => {
                _ = self.attempt("update", &["update", &format!("--shm-size={}m", 64 + turn)])
            }
            (_, 10) => self.copy(turn),
            (_, 11) => self.copy_out_a_trap(),
            _ => _ = self.attempt("reap what is not due", &["reap"]),
        }
        if !self.versions.is_empty()
            && let Some(version) = self.look(self.task, &self.versions)
        {
            self.versions = vec![version];
        }
    }

    fn command(&self, task: &str, args: &[&str]) -> Command {
        let mut command = staybox(self.campaign.fx, args);
        command.env("STAYBOX_TASK", task);
        command
    }

    /// Runs a command that nothing of the keeper's disturbs, and gives its output if it succeeds.
    fn calmly(&self, name: &'static str, mut command: Command) -> Option<String> {
        let mut output = None;
        self.campaign.ledger.operation(name, self.task, || {
            let outcome = command.outcome();
            exits_with(0, &outcome).map(|()| output = Some(outcome.stdout))
        });
        output
    }

    /// Runs a command, and may kill it or its sandbox. Returns whether it reported success.
    fn attempt(&mut self, name: &'static str, args: &[&str]) -> bool {
        let Campaign { fx, ground, ledger, .. } = self.campaign;
        let mut command = self.command(self.task, args);
        let moment: Duration = ledger.usual_time(name).mul_f64(self.random.f64());
        match self.random.u8(..6) {
            0..3 => return self.calmly(name, command).is_some(),
            3..5 => ledger.operation("kill -9 a client of a kept task", self.task, || {
                let _killed_on_drop = command.start();
                std::thread::sleep(moment);
                Ok(())
            }),
            _ => ledger.operation("kill -9 a kept sandbox", self.task, || {
                let running = command.start();
                std::thread::sleep(moment);
                ground.harm(fx, self.task, Harm::Kill(Victim::any(&mut self.random)));
                let outcome = running.finish();
                exits_with(0, &outcome).or_else(|_| exits_with(125, &outcome))
            }),
        }
        false
    }

    fn write(&mut self, version: usize) {
        let script = format!("echo {version} > note && echo {version} > /etc/package");
        let mut command = self.command(self.task, &["run", "-c", &script]);
        match (self.is_confined, self.has_rules) {
            (true, _) => {}
            (false, true) => _ = command.args(["--allow", &self.campaign.site.http]),
            (false, false) => _ = command.arg("--network=none"),
        }
        self.versions = Vec::from_iter(self.calmly("write", command).map(|_| version));
        self.is_confined |= !self.versions.is_empty();
    }

    fn save(&mut self, turn: usize, version: usize) {
        if self.snapshots.len() == MOST_SNAPSHOTS {
            let Some(oldest) = self.known(0) else { return };
            self.attempt("snapshot rm", &["snapshot", "rm", &oldest]);
            self.snapshots.pop_front();
        }
        let name = format!("turn-{turn}");
        let is_certain = self.attempt("snapshot save", &["snapshot", "save", &name]);
        self.snapshots.push_back(Snapshot { name, version, is_certain });
    }

    /// A snapshot's name, if it is there. One whose save was cut short may not be.
    fn known(&mut self, index: usize) -> Option<String> {
        let Snapshot { name, is_certain, .. } = self.snapshots.get(index)?;
        if *is_certain {
            return Some(name.clone());
        }
        let listing = self.command(self.task, &["snapshot", "ls", "--json"]);
        if self.calmly("snapshot ls", listing)?.contains(&format!("{name:?}")) {
            return Some(name.clone());
        }
        self.snapshots.remove(index);
        None
    }

    fn restore(&mut self) {
        let index = self.random.usize(..MOST_SNAPSHOTS);
        let Some(name) = self.known(index) else { return };
        if self.attempt("snapshot restore", &["snapshot", "restore", "--force", &name]) {
            self.versions.clear();
        }
        self.versions.push(self.snapshots[index].version);
    }

    fn fork(&mut self, turn: usize, version: usize) {
        let child = format!("fork-{turn}");
        if self.attempt("fork", &["fork", &child]) {
            self.look(&child, &[version]);
        }
        // What this leaves, the end of the campaign removes.
        self.command(&child, &["rm", "--force", "--purge"]).outcome();
    }

    fn copy(&mut self, turn: usize) {
        let (name, content) = (self.task, format!("{turn}\n").repeat(20_000));
        let (home, inside) = (self.campaign.fx.home(), format!(":/tmp/{name}"));
        std::fs::write(home.join(name), &content).unwrap();
        let back = format!("{name}-back");
        if self.attempt("cp in", &["cp", name, &inside])
            && self.attempt("cp out", &["cp", &inside, &back])
            && std::fs::read_to_string(home.join(back)).unwrap() != content
        {
            self.campaign.ledger.violation(format!("the copy of turn {turn} came back changed"));
        }
    }

    /// The sandbox offers a link to a folder of the host's, and then a directory in its place.
    fn copy_out_a_trap(&mut self) {
        let Campaign { fx, ledger, .. } = self.campaign;
        let (copy, outside) = (format!("{}-trap", self.task), fx.home().join("outside"));
        std::fs::create_dir_all(&outside).unwrap();
        for door in [&format!("ln -s '{}' door", outside.display()), "mkdir door && touch door/in"]
        {
            let script = format!("rm -rf /tmp/trap && mkdir /tmp/trap && cd /tmp/trap && {door}");
            self.calmly("lay a trap", self.command(self.task, &["run", "-c", &script]));
            let mut command = self.command(self.task, &["cp", ":/tmp/trap/.", &copy]);
            ledger.operation("cp out a trap", self.task, || {
                let outcome = command.outcome();
                exits_with(0, &outcome).or_else(|_| exits_with(125, &outcome))
            });
        }
        if std::fs::remove_file(outside.join("in")).is_ok() {
            ledger.violation("a copy wrote outside its destination".to_owned());
        }
    }

    /// Checks that a task is whole, thawed and confined, and gives the version that it holds.
    fn look(&self, task: &str, versions: &[usize]) -> Option<usize> {
        let Campaign { ledger, site, .. } = self.campaign;
        let mut script =
            "cat note /etc/package; grep -s ') T' /proc/[0-9]*/stat; ls /sys/class/net | grep eth;"
                .to_owned();
        let (mut reached, mut network) = ("", "none");
        if self.has_rules {
            let (allowed, other) = (&site.http, Site::other(&site.http));
            script += &format!("wget -qO- http://{other}/token; wget -qO- http://{allowed}/token");
            (reached, network) = ("not real", "allow-list");
        } else {
            script += "true";
        }
        let found =
            self.calmly("look at a kept task", self.command(task, &["run", "-c", &script]))?;
        let version = versions.iter().find(|it| found == format!("{it}\n{it}\n{reached}"));
        if version.is_none() {
            ledger
                .violation(format!("{task} should hold one of {versions:?}, and shows {found:?}"));
        }
        let status = self.calmly("status", self.command(task, &["status", "--json"]))?;
        if serde_json::from_str::<serde_json::Value>(&status).unwrap()["network"] != network {
            ledger.violation(format!("{task} is no longer confined: {status}"));
        }
        version.copied()
    }
}
