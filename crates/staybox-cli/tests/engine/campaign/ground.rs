//! The engine that a campaign runs on, and the harm that can be done to it and to its containers.

use std::path::Path;

use super::ledger::Ledger;
use crate::support::*;

pub enum Ground {
    /// It is restarted, and crashed.
    Docker(PrivateDocker),
    /// All its monitors are killed at once, and its disk fills.
    Embedded(Disk),
    /// The stage's engine, which is left running. No other test may be using it.
    Shared,
}

impl Ground {
    /// The fixture's home holds the disk, so drop the ground first.
    pub fn prepare() -> (Fixture, Self) {
        match Engine::under_test() {
            Engine::Docker => {
                let docker = PrivateDocker::new();
                (Fixture::on(&docker), Self::Docker(docker))
            }
            Engine::Embedded => {
                let fx = Fixture::new().with("image", image::BUSYBOX);
                let url = format!("embedded://{}/store", fx.home().display());
                let fx = fx.with("engine", &url);
                let disk = Disk::mount(&fx, 256 << 20);
                let images = std::env::var("STAYBOX_TEST_IMAGES").unwrap();
                fx.staybox(["image", "load"])
                    .arg(Path::new(&images).join("busybox.tar"))
                    .succeeds();
                (fx, Self::Embedded(disk))
            }
            _ => (Fixture::new().with("image", image::BUSYBOX), Self::Shared),
        }
    }

    /// Strikes the whole engine, in the ways that it has by turns. `work` is done while a disk is full.
    /// Returns whether that ends every sandbox.
    pub fn upheave(
        &self,
        fx: &Fixture,
        ledger: &Ledger,
        number: usize,
        work: impl FnOnce(),
    ) -> bool {
        match (self, number % 2) {
            (Self::Docker(docker), 0) => ledger.upheaval("engine restart", || {
                docker.stop();
                docker.start();
            }),
            (Self::Docker(docker), _) => ledger.upheaval("engine crash", || {
                docker.crash();
                docker.start();
            }),
            (Self::Embedded(disk), 0) => ledger.upheaval("full disk", || {
                disk.fill((number as u64 % 16) << 12);
                work();
                disk.free();
            }),
            (Self::Embedded(_), _) => ledger.upheaval("kill -9 every monitor", || {
                let all = fx.containers();
                all.iter().for_each(|it| fx.store().kill_if_running(&it.name, Victim::Monitor));
            }),
            (Self::Shared, _) => {}
        }
        !matches!((self, number % 2), (Self::Embedded(_), 0) | (Self::Shared, _))
    }

    /// Does `harm` to a task's running container, which may not be there, or in a state to take it.
    /// A pause lasts until it is ended, or what this returns is dropped.
    pub fn harm(&self, fx: &Fixture, task: &str, harm: Harm) -> Option<Box<dyn Send>> {
        let all = self.running(fx).into_iter().flatten();
        let names: Vec<_> = all.filter(|it| it.task == task).map(|it| it.name).collect();
        if let Self::Embedded(_) = self {
            let name = names.first()?;
            match harm {
                Harm::Kill(victim) => fx.store().kill_if_running(name, victim),
                Harm::Remove => fx.store().remove(name),
                Harm::Pause => return Some(fx.store().freeze(name)),
            }
        } else {
            let verb: &[&str] = match harm {
                Harm::Kill(_) => &["kill"],
                Harm::Remove => &["rm", "--force"],
                Harm::Pause => &["pause"],
            };
            fx.docker(verb).args(names).outcome();
        }
        None
    }

    /// What it holds besides its image and the fixture's containers and workspaces.
    pub fn leftovers(&self, fx: &Fixture) -> Vec<String> {
        if let Self::Embedded(_) = self {
            let parts = ["containers", "names", "snapshots", "layers", "workers", "scratch"];
            let entries = parts.map(|part| fx.store().entries(&format!("sandboxes-1/{part}")));
            return entries.concat().iter().map(|path| path.display().to_string()).collect();
        }
        let images = ["images", "--all", "--quiet", "--filter=label=staybox.snapshot.task"];
        let lists = [&["volume", "ls", "--quiet"][..], &["ps", "--all", "--quiet"], &images];
        let (all, workspaces) = (lists.map(|it| fx.docker(it).succeeds()), fx.workspaces());
        let lines = all.iter().flat_map(|it| it.lines()).map(str::to_owned);
        lines.filter(|it| !workspaces.contains(it)).collect()
    }

    /// The running containers of lasting tasks.
    pub fn running(&self, fx: &Fixture) -> Result<Vec<Serving>, String> {
        let rows = if let Self::Embedded(_) = self {
            let row = |(seen, labels): (Seen, serde_json::Value)| {
                let label = |key| labels[key].as_str().unwrap_or_default();
                let (task, record) = (label("staybox.task"), label("staybox.record"));
                seen.is_running().then(|| format!("{task} {} {} {record}\n", seen.name, seen.id))
            };
            fx.store().labelled(fx.owner()).into_iter().filter_map(row).collect()
        } else {
            let format = r#"--format={{.Label "staybox.task"}} {{.Names}} {{.ID}} {{.Label "staybox.record"}}"#;
            // Podman's list fails if a container is removed while it is being made.
            let mut tries = (0..5).map(|_| fx.docker(["ps", format]).outcome());
            tries.find(|it| it.code == 0).ok_or("the engine lists no containers")?.stdout
        };
        let serving = |row: &str| {
            let mut words = row.split(' ').map(str::to_owned);
            Some(Serving { task: words.next()?, name: words.next()?, id: words.next()? })
        };
        Ok(rows
            .lines()
            .filter(|it| it.contains(r#""ephemeral":false"#))
            .filter_map(serving)
            .collect())
    }
}

#[derive(Clone, Copy)]
pub enum Harm {
    Kill(Victim),
    Remove,
    Pause,
}

#[derive(Debug, PartialEq)]
pub struct Serving {
    pub task: String,
    name: String,
    id: String,
}
