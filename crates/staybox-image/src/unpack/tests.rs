use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tar::EntryType::{self, *};
use tempfile::TempDir;

use super::{Owner, Unpacked, is_opaque, unpack};
use crate::tests::Tar;
use crate::{Result, limits};

/// A layer's directory, with a file beside it and a directory above it that must not change.
struct Site(PathBuf, TempDir);

impl Site {
    fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    /// On a disk, a thousand cases take a minute.
    fn in_memory() -> Self {
        Self::within("/dev/shm".as_ref())
    }

    fn within(parent: &Path) -> Self {
        // Deep enough that an escape would still land in the test's own directory.
        let temporary = tempfile::tempdir_in(parent).unwrap();
        let site = Self(temporary.path().join("1/2/3/4/5/6/7/8/9"), temporary);
        fs::create_dir_all(site.at("")).unwrap();
        for directory in ["outside", "trash"] {
            fs::create_dir(site.0.join(directory)).unwrap();
        }
        fs::write(site.0.join("outside/a"), "precious").unwrap();
        site
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.join("scratch/fs").join(name)
    }

    fn unpack(&self, tar: Tar) -> Result<Unpacked> {
        self.unpack_bytes(&tar.finish())
    }

    fn unpack_bytes(&self, tar: &[u8]) -> Result<Unpacked> {
        unpack(tar, &self.0.join("scratch/fs"), &self.0.join("trash"))
    }

    fn stat(&self, name: &str) -> fs::Metadata {
        fs::symlink_metadata(self.at(name)).unwrap()
    }

    /// Any change to a file, even a new link to it, moves its change time.
    fn surroundings(&self) -> impl PartialEq + std::fmt::Debug + use<> {
        let state = |name| {
            let it = fs::symlink_metadata(self.0.join(name)).unwrap();
            (it.mode(), it.nlink(), it.size(), it.mtime(), it.ctime(), it.ctime_nsec())
        };
        let names = |name| fs::read_dir(self.0.join(name)).unwrap().count();
        (["", "outside", "outside/a"].map(state), ["", "outside", "scratch"].map(names))
    }
}

impl Drop for Site {
    /// A plain user could not delete a closed directory.
    fn drop(&mut self) {
        fn open_up(path: &Path) {
            if path.symlink_metadata().unwrap().is_dir() {
                fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
                fs::read_dir(path).unwrap().for_each(|child| open_up(&child.unwrap().path()));
            }
        }
        open_up(self.1.path());
    }
}

fn pax(key: &str, value: &str) -> Vec<u8> {
    format!("{} {key}={value}\n", key.len() + value.len() + 5).into()
}

#[test]
fn kinds_modes_times_and_owners_are_kept() {
    let site = Site::new();
    let tar = Tar::default()
        .entry(Directory, "./", 0o700, 0, b"")
        .entry(Directory, "closed/", 0o2555, 5, b"")
        .entry(Regular, "closed/program", 0o4711, 0, b"text")
        .entry(Link, "./implied/parent/same", 0, 0, b"./closed/program")
        .entry(Symlink, "link", 0o777, 6, b"../elsewhere")
        .entry(Fifo, "fifo", 0o620, 0, b"")
        .entry(Block, "disk", 0o666, 0, b"");

    let Unpacked { mut owners, bytes } = site.unpack(tar).unwrap();

    let modes = ["", "closed", "closed/program", "implied", "fifo"].map(|it| site.stat(it).mode());
    assert_eq!(modes, [0o40755, 0o42555, 0o104711, 0o40755, 0o10620]);
    assert_eq!(["closed", "closed/program", "link"].map(|it| site.stat(it).mtime()), [1000; 3]);
    assert_eq!(site.stat("implied/parent/same").ino(), site.stat("closed/program").ino());
    assert_eq!(fs::read_link(site.at("link")).unwrap(), Path::new("../elsewhere"));
    assert!(!site.at("disk").exists());
    owners.sort_by_key(|owner| owner.uid);
    let owner = |path: &str, uid, mode| Owner { path: path.into(), uid, gid: 0, mode };
    assert_eq!(
        (owners, bytes),
        (vec![owner("closed", 5, Some(0o2555)), owner("link", 6, None)], 4)
    );
}

#[test]
fn whiteouts_hide_only_what_is_below() {
    let site = Site::new();
    let tar = Tar::default()
        .file("a/.wh.gone", "")
        .file("emptied/kept", "")
        .file("emptied/.wh..wh..opq", "")
        .file(".wh.before", "")
        .file("before/new", "")
        .directory("after")
        .file(".wh.after", "")
        .file("file", "stays")
        .file(".wh.file", "");

    site.unpack(tar).unwrap();

    assert!(site.stat("a/gone").file_type().is_char_device() && site.stat("a/gone").rdev() == 0);
    let opaque = ["a", "emptied", "before", "after"].map(|it| is_opaque(&site.at(it)));
    assert_eq!(opaque, [false, true, true, true]);
    assert_eq!(fs::read_dir(site.at("emptied")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(site.at("file")).unwrap(), "stays");
}

#[test]
fn a_link_is_followed_as_a_sandbox_would_and_a_later_entry_wins() {
    let site = Site::new();
    let tar = Tar::default()
        .directory("usr/lib")
        .symlink("lib", "../../usr/lib")
        .entry(Regular, "lib/a", 0o644, 9, b"through")
        .entry(Regular, "was/deep/file", 0o644, 8, b"")
        .file("was", "a directory");

    let owners = site.unpack(tar).unwrap().owners;

    assert_eq!(fs::read_to_string(site.at("usr/lib/a")).unwrap(), "through");
    assert_eq!(fs::read_to_string(site.at("was")).unwrap(), "a directory");
    assert_eq!(owners, [Owner { path: "usr/lib/a".into(), uid: 9, gid: 0, mode: Some(0o644) }]);
}

#[test]
fn a_layer_cannot_set_the_overlays_own_attributes() {
    let site = Site::new();
    let records =
        [pax("SCHILY.xattr.user.overlay.opaque", "y"), pax("SCHILY.xattr.user.note", "n")];
    site.unpack(Tar::default().entry(XHeader, "x", 0, 0, &records.concat()).directory("a"))
        .unwrap();
    assert!(!is_opaque(&site.at("a")));
    assert_eq!(rustix::fs::getxattr(site.at("a"), "user.note", &mut [0; 8]), Ok(1));
}

#[test]
fn what_makes_no_sense_is_refused_by_name() {
    let long_name = vec![b'a'; limits::HEADER_BYTES as usize];
    for (tar, fault) in [
        (Tar::default().file("a/../../b", ""), "a/../../b: the path leads out"),
        (Tar::default().file("a/.wh...", ""), "names no file"),
        (Tar::default().entry(Link, "a", 0, 0, b"absent"), "a: No such file"),
        (Tar::default().entry(Regular, "a", 0, 1 << 32, b""), "no such owner"),
        (Tar::default().entry(GNULongName, "x", 0, 0, &long_name).file("a", ""), "than 1 MiB"),
    ] {
        let error = Site::new().unpack(tar).err().unwrap().to_string();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn attributes_in_a_header_too_old_to_have_them_are_not_read_into_memory() {
    let mut header = tar::Header::new_old();
    header.set_path("x").unwrap();
    header.set_entry_type(XHeader);
    header.set_size(1 << 30);
    header.set_cksum();
    let error = Site::new().unpack_bytes(header.as_bytes()).err().unwrap().to_string();
    assert!(error.contains("no kind of file"), "{error}");
}

/// Paths from few words, so that entries meet. `OUTSIDE` stands for that directory's real path.
fn hostile_path() -> impl Strategy<Value = String> {
    let word = prop_oneof![
        12 => prop::sample::select(vec!["a", "b"]),
        3 => prop::sample::select(vec!["outside", ".", "", ".wh.a", ".wh..wh..opq"]),
    ];
    prop::collection::vec(word, 1..4).prop_map(|words| words.join("/"))
}

fn hostile_entry() -> impl Strategy<Value = (EntryType, String, u32, u64, String)> {
    let kinds = vec![Regular, Regular, Directory, Symlink, Symlink, Symlink, Link, Fifo, Char];
    let escapes = vec!["OUTSIDE", "OUTSIDE/a", "../../outside", "../../../outside/a", ".."];
    let target = prop_oneof![hostile_path(), prop::sample::select(escapes).prop_map(String::from)];
    (prop::sample::select(kinds), hostile_path(), 0..0o10000_u32, 0..2_u64, target)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_layer_reaches_outside_its_directory(
        entries in prop::collection::vec(hostile_entry(), 1..10),
    ) {
        let site = Site::in_memory();
        let outside = site.0.join("outside");
        let tar = entries.into_iter().fold(Tar::default(), |tar, (kind, name, mode, uid, data)| {
            let data = data.replace("OUTSIDE", outside.to_str().unwrap());
            tar.entry(kind, &name, mode | 0o100, uid, data.as_bytes())
        });
        let before = site.surroundings();

        let owners = site.unpack(tar).map(|it| it.owners).unwrap_or_default();

        prop_assert_eq!(site.surroundings(), before);
        // Whoever sets the owners has more rights, and must meet no link on the way.
        for Owner { path, mode, .. } in owners {
            let is_link = |it: &Path| site.at("").join(it).is_symlink();
            prop_assert!(!path.ancestors().skip(1).any(is_link) && is_link(&path) == mode.is_none());
        }
    }

    #[test]
    fn damage_to_a_layer_is_never_a_panic(
        damage in prop::collection::vec((0..2560_usize, any::<u8>()), 1..6),
    ) {
        let records = pax("SCHILY.xattr.user.a", "b");
        let tar = Tar::default().entry(XHeader, "x", 0, 0, &records).file("a/b", "c");
        let mut bytes = tar.symlink("d", "a").finish();
        for (at, byte) in damage {
            bytes[at] = byte;
        }
        // With its checksum mended, a header's damage gets past the first check.
        for at in [0, 1024, 2048] {
            let mut header = tar::Header::from_byte_slice(&bytes[at..at + 512]).clone();
            header.set_cksum();
            bytes[at..at + 512].copy_from_slice(header.as_bytes());
        }
        let site = Site::in_memory();
        let before = site.surroundings();
        let _ = site.unpack_bytes(&bytes);
        prop_assert_eq!(site.surroundings(), before);
    }
}
