//! The fault campaign: clients work on a few tasks while all that can go wrong does, and the
//! promises are checked from the outside. docs/reliability.md says how to run a long one.

mod ground;
mod keeper;
mod ledger;
mod worker;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use self::ground::Ground;
use self::ledger::{CALM, CANARY, Ledger, STORMY};
use self::worker::{STRAY, Worker};
use crate::support::*;

const WORKERS: usize = 4;

/// What the workers share.
struct Campaign<'a> {
    fx: &'a Fixture,
    ground: &'a Ground,
    ledger: Ledger,
    site: Site,
}

fn number(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

fn exits_with(code: i32, outcome: &Outcome) -> Result<(), String> {
    if outcome.code == code { Ok(()) } else { Err(format!("{outcome:?}")) }
}

#[test]
fn every_promise_holds_under_random_faults() {
    let usual = if Engine::under_test().is_embedded() { 400 } else { 150 };
    let operations = number("STAYBOX_CAMPAIGN_OPERATIONS", usual);
    let seed = number("STAYBOX_CAMPAIGN_SEED", 1);
    let upheaval_every = (operations / 2).clamp(150, 500);
    let (fx, ground) = Ground::prepare();
    let fx = &fx.with("lifetime_seconds", "1");
    let ground = &{ ground };
    let campaign = &Campaign { fx, ground, ledger: Ledger::default(), site: Site::start() };
    let (ledger, next) = (&campaign.ledger, &AtomicUsize::new(0));
    let canary = &std::sync::Mutex::new(Canary::start(fx));

    let turns =
        || std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|it| *it < operations);
    let work = |number| {
        let random = fastrand::Rng::with_seed((seed * WORKERS + number) as u64);
        let mut worker = Worker::new(campaign, number, random);
        for turn in turns() {
            if turn % upheaval_every != upheaval_every / 2 {
                worker.operate(turn);
                continue;
            }
            let mut canary = canary.lock().unwrap();
            canary.check(fx, ledger);
            let has_ended_all = ground.upheave(fx, ledger, turn / upheaval_every, || {
                turns().take(5).for_each(|turn| worker.operate(turn));
            });
            if has_ended_all {
                *canary = Canary::start(fx);
            }
        }
    };
    std::thread::scope(|scope| (0..WORKERS).for_each(|it| _ = scope.spawn(move || work(it))));

    canary.lock().unwrap().check(fx, ledger);
    check_commands(fx, ledger);
    eprintln!("seed {seed}, {operations} operations\n{}", ledger.summary());
    assert_eq!(ledger.violations(), [""; 0]);
    check_nothing_leaks(fx, ground);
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
fn check_nothing_leaks(fx: &Fixture, ground: &Ground) {
    for args in [&["reap"][..], &["rm", "--all", "--force", "--purge"]] {
        keeper::staybox(fx, args).succeeds();
    }
    fx.staybox(["run", "--task", CANARY, "-c", "kill $(cat /tmp/pid)"]).succeeds();
    let mut told = Vec::new();
    let mut has_none = |mut left: Vec<Seen>, is_meant: fn(&Seen) -> bool| {
        left.retain(is_meant);
        if left != told {
            eprintln!("waiting for {left:?}");
            told = left;
        }
        told.is_empty()
    };
    eventually("all have stopped by themselves", || has_none(fx.containers(), Seen::is_running));
    eventually("all are swept", || {
        for mut reap in [fx.staybox(["reap"]), keeper::staybox(fx, &["reap"])] {
            reap.arg("--max-age=0").succeeds();
        }
        has_none(fx.containers(), |_| true)
    });
    assert_eq!(fx.workspaces().len(), STORMY.len() + 2, "{:?}", fx.workspaces());
    assert_eq!(ground.leftovers(fx), [""; 0]);
    assert_eq!(fx.command("find").args(["state", "-name", "shared"]).succeeds(), "");
}
