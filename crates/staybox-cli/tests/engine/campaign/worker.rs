//! One client of the campaign, which does one random thing after another.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::RwLock;
use std::time::Duration;

use staybox::Sandbox;

use super::ground::Harm;
use super::keeper::Keeper;
use super::ledger::{CALM, STORMY};
use super::{Campaign, exits_with};
use crate::support::*;

/// What is left running if a tree is not killed whole. The number of its turn follows.
pub const STRAY: &str = "sleep 77";

/// Docker 20.10 deadlocks on a container that is paused while an exec is starting in it. So a
/// pause waits for the other workers to be between operations.
static PAUSING: RwLock<()> = RwLock::new(());

pub struct Worker<'a> {
    campaign: &'a Campaign<'a>,
    keeper: Keeper<'a>,
    random: fastrand::Rng,
    /// Handles that stay open across the faults, and so have to heal.
    handles: BTreeMap<&'static str, Sandbox>,
    runtime: tokio::runtime::Runtime,
}

impl<'a> Worker<'a> {
    pub fn new(campaign: &'a Campaign, number: usize, mut random: fastrand::Rng) -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let keeper = Keeper::new(campaign, number, random.fork());
        Self { campaign, keeper, random, handles: BTreeMap::new(), runtime }
    }

    pub fn operate(&mut self, turn: usize) {
        let Campaign { fx, ground, ledger, .. } = self.campaign;
        let stormy = STORMY[self.random.usize(..STORMY.len())];
        let task = if self.random.u8(..10) == 0 { CALM } else { stormy };
        let transport = if self.random.u8(..4) == 0 { "bridge" } else { "auto" };
        let moment = Duration::from_millis(self.random.u64(..400) >> self.random.u8(..5));
        let token = format!("token-{turn}.");
        let append = format!("echo {token} >> tokens");
        let stray = format!("{STRAY}{turn:07}");
        let tree = format!("{append}; trap '' TERM; (setsid {stray} &); {stray}");
        let staybox = |args: &[&str]| {
            let mut command = fx.staybox(args);
            command.env("STAYBOX_TRANSPORT", transport);
            command
        };
        let run = |flag: &str, script: &str| staybox(&["run", "--task", task, flag, "-c", script]);
        let succeeds = |args: &[&str]| exits_with(0, &staybox(args).outcome());
        let kill_at_some_moment = |mut command: Command| {
            let _killed_on_drop = command.start();
            std::thread::sleep(moment);
            Ok(())
        };
        // It cannot wait for the end of the campaign, since any stop would hide a stray.
        let check_tree_is_gone = |tries: u32| {
            let script = format!(
                "for _ in $(seq {tries}); do ps | grep -q '[s]{}' || exit 0; sleep 0.1; done; exit 9",
                &stray[1..]
            );
            let outcome = run("-n", &script).outcome();
            if outcome.code == 9 {
                ledger.violation(format!("`{stray}` has outlived its command on {task}"));
                return Ok(());
            }
            exits_with(0, &outcome)
        };

        let choice = self.random.u8(..120);
        if choice == 99 {
            return self.pause_in_mid_command(stormy, &token);
        }
        let _no_pause = PAUSING.read().unwrap();
        match choice {
            0..33 => ledger.operation("run", task, || {
                let result = exits_with(0, &run("-n", &format!("sleep 0.02; {append}")).outcome());
                ledger.token(task, &token, result.is_ok());
                result
            }),
            33..50 => ledger.operation("run on an open handle", task, || {
                let result = self.run_on_handle(task, transport, &append);
                ledger.token(task, &token, result.is_ok());
                result
            }),
            50..53 => {
                ledger.operation("close a handle", task, || match self.handles.remove(task) {
                    Some(sandbox) => {
                        self.runtime.block_on(sandbox.close()).map_err(|it| it.to_string())
                    }
                    None => Ok(()),
                })
            }
            53..58 => ledger.operation("run into a timeout", task, || {
                ledger.token(task, &token, false);
                exits_with(124, &run("--timeout=0.1", &tree).outcome())?;
                check_tree_is_gone(1)
            }),
            58..68 => ledger.operation("kill -9 a client", task, || {
                ledger.token(task, &token, false);
                kill_at_some_moment(run("-n", &tree)).and_then(|()| check_tree_is_gone(300))
            }),
            68..70 => ledger.operation("run ephemeral", "", || {
                exits_with(0, &run("--ephemeral", "true").outcome())
            }),
            70..73 => ledger.operation("kill -9 an ephemeral owner", "", || {
                kill_at_some_moment(run("--ephemeral", &stray))
            }),
            73..79 => ledger.operation("reap", "", || succeeds(&["reap", "--max-age=0"])),
            79..82 => ledger.operation("ls", "", || succeeds(&["ls"])),
            82..85 => {
                ledger.operation("count containers", "", || self.check_one_container_per_task())
            }
            choice @ 85..94 => {
                let (name, args) = match choice {
                    85..88 => ("stop", &["stop", stormy][..]),
                    88 => ("stop --force", &["stop", "--force", stormy][..]),
                    89..91 => ("reset", &["reset", stormy][..]),
                    91 => ("reset --force", &["reset", "--force", stormy][..]),
                    92 => ("rm", &["rm", stormy][..]),
                    _ => ("rm --force", &["rm", "--force", stormy][..]),
                };
                ledger.disturbance(name, stormy, || {
                    let outcome = staybox(args).outcome();
                    let was_busy = outcome.stderr.contains("wait for it to finish");
                    if was_busy { Ok(()) } else { exits_with(0, &outcome) }
                });
            }
            choice @ 94..99 => {
                let (name, harm) = match choice {
                    94..97 => ("kill -9 a sandbox", Harm::Kill(Victim::any(&mut self.random))),
                    _ => ("remove a container", Harm::Remove),
                };
                ledger.disturbance(name, stormy, || {
                    ground.harm(fx, stormy, harm);
                    Ok(())
                });
            }
            _ => self.keeper.operate(turn),
        }
    }

    /// A pause excuses nothing: the next open thaws the sandbox, and the command goes on.
    fn pause_in_mid_command(&self, task: &'static str, token: &str) {
        let alone = PAUSING.write().unwrap();
        let Campaign { fx, ground, ledger, .. } = self.campaign;
        ledger.operation("pause in mid-command", task, || {
            let script = format!("echo in; cat; echo {token} >> tokens");
            let mut command = fx.staybox(["run", "--task", task, "-c", &script]);
            // Its exec queues behind any that a killed client left under way.
            let mut command = command.env("STAYBOX_TRANSPORT", "bridge").start();
            let is_in = command.line() == "in";
            let _paused = is_in.then(|| ground.harm(fx, task, Harm::Pause));
            drop(alone);
            let thawed = exits_with(0, &fx.staybox(["up", "--task", task]).outcome());
            let result = thawed.and(exits_with(0, &command.finish()));
            ledger.token(task, token, result.is_ok());
            result
        });
    }

    fn run_on_handle(
        &mut self,
        task: &'static str,
        transport: &str,
        script: &str,
    ) -> Result<(), String> {
        let builder = self.campaign.fx.builder().task(task).set("transport", transport);
        let output = self.runtime.block_on(async {
            if !self.handles.contains_key(task) {
                self.handles.insert(task, builder.open().await?);
            }
            let output = self.handles[task].shell(script).output();
            tokio::time::timeout(PATIENCE, output).await.expect("a call hangs")
        });
        match output {
            Ok(output) if output.exit.success() => Ok(()),
            failed => Err(format!("{failed:?}")),
        }
    }

    /// A listing takes time, so only those count that two in a row have seen.
    fn check_one_container_per_task(&self) -> Result<(), String> {
        let Campaign { fx, ground, ledger, .. } = self.campaign;
        let (mut running, later) = (ground.running(fx)?, ground.running(fx)?);
        running.retain(|it| later.contains(it));
        running.sort_by(|a, b| a.task.cmp(&b.task));
        if running.windows(2).any(|pair| pair[0].task == pair[1].task) {
            ledger.violation(format!("a task has two running containers: {running:?}"));
        }
        Ok(())
    }
}
