//! Where a sandbox's control group goes.
//!
//! | version | for | the sandbox | its monitor |
//! | --- | --- | --- | --- |
//! | 1 | whoever may write there | `staybox-ID`, beneath the client's | the client's |
//! | 2 | root | `/staybox/sandbox-ID` | `/staybox/monitors` |
//! | 2 | a plain user | `sandbox`, in a scope of systemd's | `monitor`, in that scope |

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::write;

const ROOT: &str = "/sys/fs/cgroup";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

impl Version {
    pub fn in_use() -> Self {
        if Path::new(ROOT).join("cgroup.controllers").exists() { Self::Two } else { Self::One }
    }
}

pub struct Place {
    pub version: Version,
    /// Each controller that can be had, and the sandbox's directory for it.
    pub controllers: Vec<(&'static str, PathBuf)>,
    pub monitors: Option<PathBuf>,
}

impl Place {
    pub fn find(id: &str, in_scope: bool) -> Self {
        let version = Version::in_use();
        let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let found = match version {
            Version::One => Ok(version_1(id, &own)),
            Version::Two if in_scope => in_own_scope(&own),
            Version::Two => at_the_top(id),
        };
        found.unwrap_or(Self { version, controllers: Vec::new(), monitors: None })
    }
}

fn version_1(id: &str, own: &str) -> Place {
    let place = |controller| {
        // Controllers that are mounted together are symlinks to one directory.
        let top = Path::new(ROOT).join(controller).canonicalize().ok()?;
        // A container may be shown only its own part of the tree.
        let parent =
            Some(top.join(own_path(own, controller)?)).filter(|it| it.exists()).unwrap_or(top);
        let has_quota = controller != "cpu" || parent.join("cpu.cfs_quota_us").exists();
        (has_quota && access(&parent, Access::WRITE_OK).is_ok() && parent.join("tasks").exists())
            .then(|| (controller, parent.join(format!("staybox-{id}"))))
    };
    let controllers = ["cpu", "freezer", "memory", "pids"].into_iter().filter_map(place).collect();
    Place { version: Version::One, controllers, monitors: None }
}

fn at_the_top(id: &str) -> io::Result<Place> {
    let parent = Path::new(ROOT).join("staybox");
    let monitors = parent.join("monitors");
    access(Path::new(ROOT).join("cgroup.procs"), Access::WRITE_OK)?;
    fs::create_dir_all(&monitors)?;
    pass_controllers_down(Path::new(ROOT));
    Ok(Place { monitors: Some(monitors), ..beneath(&parent, &format!("sandbox-{id}")) })
}

fn in_own_scope(own: &str) -> io::Result<Place> {
    let scope = Path::new(ROOT).join(own_path(own, "").ok_or(ErrorKind::NotFound)?);
    // A group that passes controllers down can hold no process itself.
    fs::create_dir(scope.join("monitor"))?;
    write(&scope.join("monitor/cgroup.procs"), "0")?;
    Ok(beneath(&scope, "sandbox"))
}

fn beneath(parent: &Path, name: &str) -> Place {
    let controllers = ["freezer"].into_iter().chain(pass_controllers_down(parent));
    let controllers = controllers.map(|controller| (controller, parent.join(name))).collect();
    Place { version: Version::Two, controllers, monitors: None }
}

/// Gives a group's children as many of our controllers as it can, and says which they have.
fn pass_controllers_down(group: &Path) -> Vec<&'static str> {
    let listed = |file: &str| {
        let list = fs::read_to_string(group.join(file)).unwrap_or_default();
        let ours = ["memory", "pids", "cpu"].into_iter();
        ours.filter(|name| list.split_whitespace().any(|it| it == *name)).collect::<Vec<_>>()
    };
    let (offered, passed) = (listed("cgroup.controllers"), listed("cgroup.subtree_control"));
    for controller in offered.iter().filter(|it| !passed.contains(it)) {
        // `memory` is refused if the group holds processes. The others would be taken, and turn
        // it into a group of threads, so the first refusal is the last.
        if write(&group.join("cgroup.subtree_control"), &format!("+{controller}")).is_err() {
            break;
        }
    }
    listed("cgroup.subtree_control")
}

/// Our own group, from the text of `/proc/self/cgroup`. In version 2 the controller is "".
fn own_path<'a>(own: &'a str, controller: &str) -> Option<&'a str> {
    own.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let is_ours = controllers.split(',').any(|it| it == controller);
        (is_ours && !path.starts_with("/..")).then(|| path.trim_start_matches('/'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_group_is_found_in_both_versions() {
        let own = "4:cpuset:/a\n3:cpu,cpuacct:/b:c\n2:pids:/../d\n1:memory:/\n0::/user.slice/e\n";
        assert_eq!(own_path(own, "cpu"), Some("b:c"));
        assert_eq!(own_path(own, "memory"), Some(""));
        assert_eq!(own_path(own, ""), Some("user.slice/e"));
        assert_eq!(own_path(own, "pids"), None);
        assert_eq!(own_path(own, "freezer"), None);
    }
}
