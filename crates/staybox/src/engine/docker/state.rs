//! How a container's last run ended. Engines and runtimes each have their own way of not saying.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::model::container::{ENGINE_WENT_DOWN, Phase};

/// The exit code that Docker itself records for a start that failed.
const START_FAILED: i32 = 128;
/// No engine goes down and comes up again in this time.
const INSTANT: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct State {
    status: String,
    exit_code: Option<i32>,
    #[serde(rename = "OOMKilled")]
    oom_killed: bool,
    started_at: Option<String>,
    finished_at: Option<String>,
}

impl State {
    pub fn phase(&self) -> Phase {
        let ran_for = self.end().zip(self.start()).map(|(end, start)| end.duration_since(start));
        match phase(&self.status, self.exit_code) {
            // After a reboot, Podman 4 calls it created, and Podman 5 gives it the code 0.
            Phase::Created | Phase::Exited(Some(0)) if self.was_cut_off() => {
                Phase::Exited(Some(ENGINE_WENT_DOWN))
            }
            Phase::Created if self.start().is_some() => Phase::Exited(Some(ENGINE_WENT_DOWN)),
            // From 1.2 on, runc exits with the same code if it cannot execute the guest.
            Phase::Exited(Some(ENGINE_WENT_DOWN))
                if ran_for.is_some_and(|it| it.abs() < INSTANT) =>
            {
                Phase::Exited(Some(START_FAILED))
            }
            phase => phase,
        }
    }

    /// When it last stopped. For a run that its machine's end cut off, the next boot stands in.
    pub fn finished(&self, booted: Option<Timestamp>) -> Option<Timestamp> {
        match self.was_cut_off() {
            true => booted.filter(|booted| self.start().is_some_and(|start| start < *booted)),
            false => self.end(),
        }
    }

    /// Whether it no longer runs, and shows no end but an earlier run's.
    pub fn was_cut_off(&self) -> bool {
        let has_no_end =
            |start: Timestamp| self.end().is_none_or(|end| start.duration_since(end) >= INSTANT);
        matches!(phase(&self.status, None), Phase::Created | Phase::Exited(_))
            && self.start().is_some_and(has_no_end)
    }

    /// The engine also sets its flag if only a command was killed, and the guest went on.
    pub fn ran_out_of_memory(&self) -> bool {
        self.oom_killed && matches!(self.phase(), Phase::Exited(Some(1..)))
    }

    fn start(&self) -> Option<Timestamp> {
        timestamp(self.started_at.as_deref())
    }

    fn end(&self) -> Option<Timestamp> {
        timestamp(self.finished_at.as_deref())
    }
}

/// Absent if unreadable, or "never", which is the year 1.
pub(super) fn timestamp(text: Option<&str>) -> Option<Timestamp> {
    text?.parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
}

pub(super) fn phase(status: &str, exit_code: Option<i32>) -> Phase {
    match status {
        "created" | "configured" | "initialized" => Phase::Created,
        "running" => Phase::Running,
        "paused" => Phase::Paused,
        "exited" | "stopped" => Phase::Exited(exit_code),
        "dead" => Phase::Dead,
        "removing" => Phase::Removing,
        _ => Phase::Unsettled,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEVER: &str = "0001-01-01T00:00:00Z";

    fn exited(code: i32, finished: &str) -> State {
        State {
            status: "exited".into(),
            exit_code: Some(code),
            oom_killed: false,
            started_at: Some("2025-01-02T00:00:00Z".into()),
            finished_at: Some(finished.into()),
        }
    }

    #[test]
    fn a_start_that_runc_fails_is_not_taken_for_the_engines_crash() {
        assert_eq!(
            exited(255, "2025-01-02T00:00:00.2Z").phase(),
            Phase::Exited(Some(START_FAILED))
        );
        let crashed = exited(255, "2025-01-02T00:00:09Z");
        assert_eq!(crashed.phase(), Phase::Exited(Some(ENGINE_WENT_DOWN)));
    }

    #[test]
    fn a_run_that_was_cut_off_ages_from_the_next_boot() {
        let [before, after] =
            ["2025-01-01T12:00:00Z", "2025-01-05T00:00:00Z"].map(|it| it.parse().ok());
        for cut_off in [exited(0, NEVER), exited(0, "2025-01-01T00:00:00Z")] {
            assert_eq!(cut_off.phase(), Phase::Exited(Some(ENGINE_WENT_DOWN)));
            assert_eq!(cut_off.finished(after), after);
            // With no boot since, it may have run until a moment ago.
            assert_eq!(cut_off.finished(before), None);
        }
        let stopped = exited(0, "2025-01-03T00:00:00Z");
        assert_eq!(stopped.finished(after), "2025-01-03T00:00:00Z".parse().ok());
    }
}
