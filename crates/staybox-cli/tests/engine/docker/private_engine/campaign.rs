//! The fault campaign: clients work on a few tasks while all that can go wrong does, and the
//! promises are checked from the outside. docs/reliability.md says how to run a long one.

mod ledger;
mod worker;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use self::ledger::{CALM, CANARY, Ledger, STORMY};
use self::worker::{STRAY, Worker};
use crate::support::*;

const WORKERS: u64 = 4;
const OPERATIONS_PER_RESTART: usize = 500;

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

#[test]
fn every_promise_holds_under_random_faults() {
    let operations = number("STAYBOX_CAMPAIGN_OPERATIONS", 150) as usize;
    let seed = number("STAYBOX_CAMPAIGN_SEED", 1);
    let docker = PrivateDocker::new();
    let fx = Fixture::on(&docker).with("lifetime_seconds", "1");
    let (ledger, next) = (Ledger::default(), AtomicUsize::new(0));
    let canary = std::sync::Mutex::new(Canary::start(&fx));

    std::thread::scope(|scope| {
        for number in 0..WORKERS {
            let (fx, docker, ledger, next, canary) = (&fx, &docker, &ledger, &next, &canary);
            scope.spawn(move || {
                let mut worker = Worker::new(fx, ledger, seed * WORKERS + number);
                let turns = std::iter::repeat_with(|| next.fetch_add(1, SeqCst));
                for turn in turns.take_while(|turn| *turn < operations) {
                    if turn % OPERATIONS_PER_RESTART != operations.min(OPERATIONS_PER_RESTART) / 2 {
                        worker.operate(turn);
                        continue;
                    }
                    let mut canary = canary.lock().unwrap();
                    canary.check(fx, ledger);
                    let crash = (turn / OPERATIONS_PER_RESTART) % 2 == 1;
                    ledger.restart_engine(crash, || {
                        if crash {
                            docker.crash()
                        } else {
                            docker.stop()
                        }
                        docker.start();
                    });
                    *canary = Canary::start(fx);
                }
            });
        }
    });

    canary.lock().unwrap().check(&fx, &ledger);
    check_commands(&fx, &ledger);
    check_nothing_leaks(&fx);
    eprintln!("seed {seed}, {operations} operations\n{}", ledger.summary());
    assert_eq!(ledger.violations(), [""; 0]);
}

/// A background process in a sandbox that nobody is attached to and nobody disturbs. Whatever
/// is closed and reaped around it, it must live until the engine goes down.
struct Canary(String);

impl Canary {
    const SHOW: &str = "cut -d ' ' -f 1,22 /proc/$(cat /tmp/pid)/stat; hostname";

    fn start(fx: &Fixture) -> Self {
        let script = format!("sleep 999999 & echo $! > /tmp/pid; {}", Self::SHOW);
        Self(fx.staybox(["run", "--task", CANARY, "-c", &script]).succeeds())
    }

    fn check(&self, fx: &Fixture, ledger: &Ledger) {
        let now = fx.staybox(["run", "--task", CANARY, "-c", Self::SHOW]).outcome();
        if now.stdout.trim_end() != self.0 {
            ledger.violation(format!("the canary {:?} has died: {now:?}", self.0));
        }
    }
}

/// Each command ran at most once, and once if it succeeded; no killed tree has a survivor.
fn check_commands(fx: &Fixture, ledger: &Ledger) {
    for task in STORMY.into_iter().chain([CALM]) {
        let sh = |script: &str| fx.staybox(["run", "--task", task, "-c", script]).succeeds();
        ledger.check_tokens(task, &sh("touch tokens; cat tokens"));
        eventually("no stray process is left", || !sh("ps").contains(STRAY));
    }
}

/// Left alone, everything stops and is swept, and only the workspaces stay.
fn check_nothing_leaks(fx: &Fixture) {
    fx.staybox(["run", "--task", CANARY, "-c", "kill $(cat /tmp/pid)"]).succeeds();
    eventually("all have stopped by themselves", || !fx.containers().iter().any(Seen::is_running));
    eventually("all are swept", || {
        fx.staybox(["reap", "--max-age=0"]).succeeds();
        fx.containers().is_empty()
    });
    let volumes = fx.docker(["volume", "ls", "--quiet"]).succeeds();
    assert_eq!(volumes.lines().count(), STORMY.len() + 2, "{volumes}");
    assert_eq!(fx.command("find").args(["state", "-name", "shared"]).succeeds(), "");
}
