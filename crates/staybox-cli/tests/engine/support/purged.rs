//! A fixture whose tasks may have snapshots, and a look at what those leave on the engine.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Deref;

use serde_json::Value;

use super::{Engine, Fixture, Run, eventually};

/// Its tasks are purged when it is dropped.
pub struct Purged {
    fixture: Fixture,
    /// The container names of the tasks that it has seen.
    names: RefCell<BTreeSet<String>>,
}

impl Purged {
    pub fn new(fixture: Fixture) -> Self {
        Self { fixture, names: RefCell::default() }
    }

    /// Notes the tasks that there are now, for [`leftovers`](Self::leftovers) to look for.
    pub fn note_tasks(&self) {
        self.names.borrow_mut().extend(self.workspaces());
    }

    /// The images, volumes, containers and files that the engine has for those tasks.
    pub fn leftovers(&self) -> Vec<String> {
        let mut all = Vec::new();
        if self.engine().is_embedded() {
            for part in ["snapshots", "workers", "workspaces", "names"] {
                let entries = self.store().entries(&format!("sandboxes-1/{part}"));
                all.extend(entries.iter().map(|path| path.display().to_string()));
            }
        } else if self.engine() == Engine::Kubernetes {
            let objects = self.kubectl(["get", "pods,pvc,configmaps", "--output=name"]).succeeds();
            all.extend(objects.lines().map(str::to_owned));
        } else {
            all.extend(self.lines(&["volume", "ls", "--format={{.Name}}"]));
            all.extend(self.lines(&["ps", "--all", "--format={{.Names}}"]));
            for name in &*self.names.borrow() {
                let filter = format!("--filter=label=staybox.snapshot.task={name}");
                let images = self.lines(&["images", "--all", &filter, "--format={{.Tag}}"]);
                all.extend(images.iter().map(|tag| format!("{name}:{tag}")));
            }
        }
        all.retain(|it| self.names.borrow().iter().any(|name| it.contains(name)));
        all
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert!(!self.names.borrow().is_empty(), "no task was noted");
        // Any client may delete a spent image, and the engine takes its tag away first.
        eventually("no image is being deleted", || {
            !self.leftovers().iter().any(|it| it.ends_with(":<none>"))
        });
        assert_eq!(self.leftovers(), [""; 0]);
    }

    fn lines(&self, args: &[&str]) -> Vec<String> {
        let mut listing = self.docker(args);
        // Podman's lists fail if something is removed while they are being made.
        let listed = (0..10).map(|_| listing.outcome()).find(|it| it.code == 0).unwrap();
        listed.stdout.lines().map(str::to_owned).collect()
    }
}

impl Deref for Purged {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

impl Drop for Purged {
    fn drop(&mut self) {
        self.staybox(["rm", "--all", "--force", "--purge"]).outcome();
    }
}

/// `STAYBOX_TEST_ROUNDS`, or else as many as a test has time for.
pub fn rounds(usual: usize) -> usize {
    std::env::var("STAYBOX_TEST_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

/// One field of each row of a list.
pub fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}
