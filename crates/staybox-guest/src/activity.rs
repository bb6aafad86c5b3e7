//! Who and what is using the sandbox. Each count is held by a guard, so none can drift.

use std::cell::Cell;

use staybox_protocol::{IdlePolicy, Role};
use tokio::sync::Notify;
use tokio::time::Instant;

/// A number of things under way.
#[derive(Default)]
pub struct Count {
    value: Cell<u32>,
    fell_to_zero: Notify,
}

impl Count {
    pub fn get(&self) -> u32 {
        self.value.get()
    }

    /// Counts one more, until the guard is dropped.
    pub fn enter(&self) -> Counted<'_> {
        self.value.set(self.get() + 1);
        Counted(self)
    }

    /// Waits for the next time that the last one ends.
    pub async fn next_zero(&self) {
        self.fell_to_zero.notified().await;
    }

    /// Waits until there are none.
    pub async fn zero(&self) {
        while self.get() > 0 {
            self.next_zero().await;
        }
    }
}

pub struct Counted<'a>(&'a Count);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.value.set(self.0.get() - 1);
        if self.0.get() == 0 {
            self.0.fell_to_zero.notify_waiters();
        }
    }
}

pub struct Tracker {
    /// Everyone who has been greeted, but for the gateway.
    pub connections: Count,
    /// Those of them who have not yet said why they came.
    pub strangers: Count,
    /// Those of them who use or own the sandbox.
    pub clients: Count,
    /// Commands in the foreground, and transfers.
    pub commands: Count,
    /// Requests that move or change files. A guest that stops lets them clean up.
    pub transfers: Count,
    /// Running jobs. A guest that stops gives them a moment to record their end.
    pub jobs: Count,
    pub requests: Count,
    /// Answers to a request to stop that the host has yet to read.
    pub farewells: Count,
    owners: Count,
    had_owner: Cell<bool>,
    had_client: Cell<bool>,
    policy: Cell<IdlePolicy>,
    stays_awake: bool,
    last_client: Cell<Instant>,
    last_work: Cell<Instant>,
    had_processes: Cell<bool>,
    stopping: Cell<bool>,
    stop: Notify,
}

impl Tracker {
    pub fn new(policy: IdlePolicy) -> Self {
        Self {
            connections: Count::default(),
            strangers: Count::default(),
            clients: Count::default(),
            commands: Count::default(),
            transfers: Count::default(),
            jobs: Count::default(),
            requests: Count::default(),
            farewells: Count::default(),
            owners: Count::default(),
            had_owner: false.into(),
            had_client: false.into(),
            policy: policy.into(),
            stays_awake: false,
            last_client: Instant::now().into(),
            last_work: Instant::now().into(),
            had_processes: false.into(),
            stopping: false.into(),
            stop: Notify::new(),
        }
    }

    /// Makes it pass over the lifetime in every policy.
    pub fn staying_awake(self, stays_awake: bool) -> Self {
        Self { stays_awake, ..self }
    }

    /// Lets a connection be greeted, unless the guest has decided to exit.
    pub fn admit(&self) -> Option<Presence<'_>> {
        (!self.is_stopping()).then(|| Presence {
            tracker: self,
            role: None,
            connection: Some(self.connections.enter()),
            counted_as: vec![self.strangers.enter()],
        })
    }

    pub fn policy(&self) -> IdlePolicy {
        let asked = self.policy.get();
        if self.stays_awake { IdlePolicy { lifetime_seconds: 0, ..asked } } else { asked }
    }

    pub fn had_owner(&self) -> bool {
        self.had_owner.get()
    }

    pub fn had_client(&self) -> bool {
        self.had_client.get()
    }

    /// When the last client left.
    pub fn last_client(&self) -> Instant {
        self.last_client.get()
    }

    /// When there last was a client or a process.
    pub fn last_use(&self) -> Instant {
        self.last_client().max(self.last_work.get())
    }

    /// Records the result of a look at the processes. Any that the previous look found may have
    /// run until just now.
    pub fn saw_processes(&self, any: bool) {
        if self.had_processes.replace(any) || any {
            self.last_work.set(Instant::now());
        }
    }

    /// Records that processes ran until now.
    pub fn processes_ended(&self) {
        self.had_processes.set(false);
        self.last_work.set(Instant::now());
    }

    /// Decides to exit. There is no way back.
    pub fn stop(&self) {
        self.stopping.set(true);
        self.stop.notify_waiters();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.get()
    }

    /// Waits for the decision to exit.
    pub async fn stopping(&self) {
        if !self.is_stopping() {
            self.stop.notified().await;
        }
    }
}

/// An open connection.
pub struct Presence<'a> {
    tracker: &'a Tracker,
    role: Option<Role>,
    connection: Option<Counted<'a>>,
    counted_as: Vec<Counted<'a>>,
}

impl Presence<'_> {
    pub fn identify(&mut self, role: Role) -> Client {
        let tracker = self.tracker;
        self.role = Some(role);
        let is_counted = matches!(role, Role::User(_) | Role::Owner);
        tracker.had_client.update(|had| had || is_counted);
        self.connection.take_if(|_| role == Role::Gateway);
        self.counted_as = match role {
            Role::Observer | Role::Gateway => Vec::new(),
            Role::User(policy) => {
                tracker.policy.set(policy);
                vec![tracker.clients.enter()]
            }
            Role::Owner => {
                tracker.had_owner.set(true);
                vec![tracker.clients.enter(), tracker.owners.enter()]
            }
        };
        Client { is_counted, commands: Count::default() }
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        if matches!(self.role, Some(Role::User(_) | Role::Owner)) {
            self.tracker.last_client.set(Instant::now());
        }
        if self.role == Some(Role::Owner) && self.tracker.owners.get() == 1 {
            self.tracker.stop();
        }
    }
}

/// One connection's own share of the counts.
pub struct Client {
    /// Whether it is among [`Tracker::clients`].
    pub is_counted: bool,
    pub commands: Count,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_observer_is_no_use_of_the_sandbox() {
        let tracker = Tracker::new(IdlePolicy::default());
        let before = tracker.last_use();
        let mut observer = tracker.admit().unwrap();
        assert_eq!(tracker.strangers.get(), 1);
        observer.identify(Role::Observer);
        let counts = [&tracker.connections, &tracker.strangers, &tracker.clients];
        assert_eq!(counts.map(Count::get), [1, 0, 0]);
        drop(observer);
        assert_eq!((tracker.last_use(), tracker.is_stopping()), (before, false));
    }

    #[test]
    fn nobody_is_admitted_once_the_owner_has_left() {
        let tracker = Tracker::new(IdlePolicy::default());
        let mut owner = tracker.admit().unwrap();
        owner.identify(Role::Owner);
        drop(owner);
        assert!(tracker.admit().is_none());
    }
}
