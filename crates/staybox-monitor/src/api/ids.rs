//! Which of the host's user and group ids a sandbox has.

use std::path::{Path, PathBuf};
use std::{env, fs};

use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

/// How the ids in a sandbox map to the host's. Its root is always the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ids {
    /// Each id is itself. Only root can have this.
    Host,
    /// The other ids are the caller's ranges in `/etc/subuid` and `/etc/subgid`.
    Subordinate,
    /// There is no other id. Calls that change an owner or a user succeed, and do nothing.
    #[default]
    Single,
}

impl Ids {
    /// The most that this user can have.
    pub fn available() -> Self {
        if geteuid().is_root() {
            Self::Host
        } else if Grant::ALL.iter().all(|it| it.helper().is_some() && !it.ranges().is_empty()) {
            Self::Subordinate
        } else {
            Self::Single
        }
    }
}

/// A file that grants subordinate ids, and the set-user-ID program that maps them.
pub(crate) struct Grant {
    pub file: &'static str,
    pub program: &'static str,
}

impl Grant {
    /// Users, then groups.
    pub const ALL: [Self; 2] = [
        Self { file: "/etc/subuid", program: "newuidmap" },
        Self { file: "/etc/subgid", program: "newgidmap" },
    ];

    pub fn helper(&self) -> Option<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = ["/usr/bin".into()].into_iter().chain(env::split_paths(&path));
        let mut candidates = folders.map(|folder| folder.join(self.program));
        candidates.find(|program| program.is_absolute() && program.is_file())
    }

    /// The first id and the length of each of this user's ranges.
    pub fn ranges(&self) -> Vec<(u32, u32)> {
        let uid = geteuid().as_raw().to_string();
        // A static program has no name service. The helper has, and checks what we ask for.
        let name = name_of(&uid, &read("/etc/passwd")).or_else(|| env::var("USER").ok());
        ranges_of(&[name.as_deref().unwrap_or(&uid), &uid], &read(self.file))
    }
}

fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn name_of(uid: &str, passwd: &str) -> Option<String> {
    passwd.lines().find_map(|line| {
        let mut fields = line.split(':');
        let name = fields.next()?;
        (fields.nth(1)? == uid).then(|| name.to_owned())
    })
}

/// The kernel refuses a map in which two ranges overlap, so the later of two such is left out.
fn ranges_of(owners: &[&str], grants: &str) -> Vec<(u32, u32)> {
    let parse = |line: &str| {
        let mut fields = line.trim().split(':');
        fields.next().filter(|owner| owners.contains(owner))?;
        let (first, count): (u32, u32) =
            (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        (count > 0 && first.checked_add(count).is_some()).then_some((first, count))
    };
    let mut ranges: Vec<(u32, u32)> = Vec::new();
    for (first, count) in grants.lines().filter_map(parse) {
        if ranges.iter().all(|&(other, length)| first + count <= other || other + length <= first) {
            ranges.push((first, count));
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_has_the_usable_ranges_under_their_name_or_number() {
        let grants = "# note\nann:100000:65536\nanna:200000:10\n1000:100000:65536\n\
                      ann:5:0\nann:4294967295:9\nann:x:y\nann\n1000:165536:10\r\n";
        assert_eq!(ranges_of(&["ann", "1000"], grants), [(100_000, 65_536), (165_536, 10)]);
    }

    #[test]
    fn a_name_is_found_by_the_uid_and_not_the_gid() {
        let passwd = "bob:x:999:1000::/:/bin/sh\nbroken\nann:x:1000:100::/:/bin/sh\n";
        assert_eq!(name_of("1000", passwd).as_deref(), Some("ann"));
        assert_eq!(name_of("100", passwd), None);
    }
}
