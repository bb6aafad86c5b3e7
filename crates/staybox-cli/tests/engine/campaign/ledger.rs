//! What was done and what was seen, and so which failures have an excuse.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// Tasks that are stopped, reset, killed, paused and removed.
pub const STORMY: [&str; 3] = ["storm-1", "storm-2", "storm-3"];
/// A task that only sleeps and is reaped, neither of which may ever fail a command.
pub const CALM: &str = "calm";
pub const CANARY: &str = "canary";
const ENGINE: &str = "the engine";

#[derive(Default)]
pub struct Ledger(Mutex<Books>);

#[derive(Default)]
struct Books {
    /// For a task or the engine, how many disturbances have begun and how many have ended.
    disturbances: BTreeMap<&'static str, (u64, u64)>,
    /// For each token, its task, and whether its command is known to have run.
    tokens: BTreeMap<String, (&'static str, bool)>,
    tallies: BTreeMap<&'static str, Tally>,
    violations: Vec<String>,
}

#[derive(Default)]
struct Tally {
    count: u64,
    excused: u64,
    slowest: Duration,
    total: Duration,
}

impl Books {
    fn disturbances(&self, task: &str) -> (u64, u64) {
        let of = |what| self.disturbances.get(what).copied().unwrap_or_default();
        (of(task).0 + of(ENGINE).0, of(task).1 + of(ENGINE).1)
    }

    fn violation(&mut self, what: String) {
        // The end of a long campaign may be an hour away.
        eprintln!("broken: {what}");
        self.violations.push(what);
    }
}

impl Ledger {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    /// Runs an operation, which must succeed unless something disturbed its task meanwhile.
    pub fn operation(
        &self,
        name: &'static str,
        task: &str,
        work: impl FnOnce() -> Result<(), String>,
    ) {
        let ((_, ended_before), began) = (self.books().disturbances(task), Instant::now());
        let outcome = work();
        let mut books = self.books();
        let was_disturbed = books.disturbances(task).0 > ended_before;
        let tally = books.tallies.entry(name).or_default();
        tally.count += 1;
        tally.slowest = tally.slowest.max(began.elapsed());
        tally.total += began.elapsed();
        match outcome {
            Ok(()) => {}
            Err(_) if was_disturbed => tally.excused += 1,
            Err(why) => books.violation(format!("{name} on {task}: {why}")),
        }
    }

    /// Runs an operation that may make others on its task fail, but is no excuse for itself.
    pub fn disturbance(
        &self,
        name: &'static str,
        task: &'static str,
        work: impl FnOnce() -> Result<(), String>,
    ) {
        let before = {
            let mut books = self.books();
            books.disturbances.entry(task).or_default().0 += 1;
            books.disturbances(task)
        };
        self.operation(name, task, || {
            let outcome = work();
            let alone = before.0 == before.1 + 1 && self.books().disturbances(task) == before;
            if let (true, Err(why)) = (alone, &outcome) {
                self.violation(format!("{name} on {task}: {why}"));
            }
            outcome
        });
        self.books().disturbances.entry(task).or_default().1 += 1;
    }

    /// Runs something that may make any operation fail.
    pub fn upheaval(&self, name: &'static str, work: impl FnOnce()) {
        self.disturbance(name, ENGINE, || {
            work();
            Ok(())
        });
    }

    /// The mean time of such operations so far, over which to spread the moments of kills.
    pub fn usual_time(&self, name: &str) -> Duration {
        let mean = |it: &Tally| it.total / it.count as u32;
        self.books().tallies.get(name).map_or(Duration::from_millis(200), mean)
    }

    pub fn token(&self, task: &'static str, token: &str, certainly_ran: bool) {
        self.books().tokens.insert(token.to_owned(), (task, certainly_ran));
    }

    pub fn check_tokens(&self, task: &str, written: &str) {
        let (books, mut counts) = (&mut *self.books(), BTreeMap::new());
        // A full disk may have left the start of one before the next.
        for token in written.lines().filter_map(|line| Some(&line[line.rfind("token-")?..])) {
            *counts.entry(token).or_insert(0) += 1;
        }
        for (token, (_, ran)) in books.tokens.clone().into_iter().filter(|(_, (of, _))| *of == task)
        {
            let times = counts.get(&*token).copied().unwrap_or(0);
            if times > 1 || (ran && times == 0) {
                books.violation(format!("{token} is in the workspace of {task} {times} times"));
            }
        }
    }

    pub fn violation(&self, what: String) {
        self.books().violation(what);
    }

    pub fn violations(&self) -> Vec<String> {
        self.books().violations.clone()
    }

    pub fn summary(&self) -> String {
        let books = self.books();
        let ran = books.tokens.values().filter(|(_, ran)| *ran).count();
        let mut table =
            format!("{} tokens, {ran} from commands that reported success\n", books.tokens.len());
        table += "| operation | count | failed while disturbed | slowest |\n";
        for (name, Tally { count, excused, slowest, .. }) in &books.tallies {
            writeln!(table, "| {name} | {count} | {excused} | {:.1} s |", slowest.as_secs_f64())
                .unwrap();
        }
        table
    }
}
