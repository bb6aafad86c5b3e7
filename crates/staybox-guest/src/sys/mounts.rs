//! The sandbox's mounts, as `/proc` shows them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Where something is mounted, other than at `/`.
pub struct MountPoints(Vec<PathBuf>);

impl MountPoints {
    pub fn read() -> std::io::Result<Self> {
        std::fs::read("/proc/self/mountinfo").map(|table| Self::parse(&table))
    }

    fn parse(table: &[u8]) -> Self {
        let lines = table.split(|&byte| byte == b'\n');
        let points = lines.filter_map(|line| line.split(|&byte| byte == b' ').nth(4));
        Self(points.filter(|&it| it != b"/").map(unescape).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(PathBuf::as_path)
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.iter().any(|point| point == path)
    }

    /// Whether a file that is written here would be the container's own, and not the host's.
    pub fn leave_to_container(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find(|it| it.symlink_metadata().is_ok());
        let real = nearest.and_then(|it| it.canonicalize().ok());
        real.is_some_and(|real| !self.iter().any(|point| real.starts_with(point)))
    }
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte: u8, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_may_hold_any_byte() {
        let table = b"1 0 0:1 / / rw - overlay o rw\n2 1 8:1 /x /a\\040b/c\\134d rw - ext4 e rw\n";
        assert_eq!(MountPoints::parse(table).0, [Path::new(r"/a b/c\d")]);
    }

    #[test]
    fn a_link_into_a_mount_is_not_the_containers() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("mount")).unwrap();
        std::os::unix::fs::symlink("mount", root.join("link")).unwrap();
        std::os::unix::fs::symlink("mount/new", root.join("dangling")).unwrap();
        let mounts = MountPoints(vec![root.join("mount")]);
        let verdicts = ["new/file", "mount/new", "link/new", "dangling"]
            .map(|name| mounts.leave_to_container(&root.join(name)));
        assert_eq!(verdicts, [true, false, false, false]);
    }
}
