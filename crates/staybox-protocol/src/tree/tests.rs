use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::fs::CWD;

use super::entry::{MAX_NAME, open_directory, source_name};
use super::record::{MAX_DEPTH, Record, Tally, TreeError};
use super::unpack::{Destination, Trust, Unpacker};
use super::walk::Walker;
use crate::flow::CHUNK;
use crate::message::Attributes;

const PLAIN: Attributes = Attributes { mode: 0o755, seconds: 1, nanos: 2 };

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn unpacker_into(directory: &Path, name: Option<&[u8]>, trust: Trust) -> Unpacker {
    let directory = open_directory(CWD, bytes(directory)).unwrap();
    Unpacker::new(Destination::Directory(directory), name, trust)
}

fn copy(source: &Path, into: &Path, trust: Trust) -> Result<Tally, TreeError> {
    let mut walker = Walker::new(CWD, bytes(source)).unwrap();
    let mut unpacker = unpacker_into(into, source_name(bytes(source)), trust);
    while let Some(batch) = walker.next_batch()? {
        assert!(batch.len() <= CHUNK);
        unpacker.feed(&batch)?;
    }
    unpacker.finish()?;
    assert_eq!(walker.tally(), unpacker.tally());
    Ok(walker.tally().clone())
}

fn batch(records: &[Record]) -> Vec<u8> {
    let mut batch = Vec::new();
    for record in records {
        record.append_to(&mut batch);
        if let Record::Content(length) = record {
            batch.resize(batch.len() + u32::from_le_bytes(*length) as usize, b'x');
        }
    }
    batch
}

/// The mode, time and content of everything at and below a path.
fn snapshot(root: &Path) -> BTreeMap<PathBuf, (u32, i64, i64, Vec<u8>)> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let meta = path.symlink_metadata().unwrap();
        let content = if meta.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            Vec::new()
        } else if meta.is_symlink() {
            bytes(&path.read_link().unwrap()).to_vec()
        } else {
            fs::read(&path).unwrap()
        };
        let name = path.strip_prefix(root).unwrap().to_owned();
        found.insert(name, (meta.mode(), meta.mtime(), meta.mtime_nsec(), content));
    }
    found
}

#[test]
fn a_tree_arrives_as_it_was_also_over_an_earlier_copy() {
    let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let tree = from.path().join("tree");
    fs::create_dir_all(tree.join("read-only/empty")).unwrap();
    // Sizes around those at which a file ends with its batch.
    for size in (0..3).chain(CHUNK - 40..CHUNK + 2).chain([3 * CHUNK]) {
        let content: Vec<u8> = (0..size).map(|n| (n % 251) as u8).collect();
        fs::write(tree.join(format!("read-only/{size}")), &content).unwrap();
        let file = tree.join("alone");
        fs::write(&file, &content).unwrap();
        copy(&file, to.path(), Trust::Host).unwrap();
        assert!(fs::read(to.path().join("alone")).unwrap() == content, "{size} bytes");
    }
    symlink("../nowhere", tree.join("link")).unwrap();
    fs::set_permissions(tree.join("read-only"), Permissions::from_mode(0o555)).unwrap();
    for _ in 0..2 {
        assert_eq!(copy(&tree, to.path(), Trust::Host).unwrap().files, 48);
        assert!(snapshot(&to.path().join("tree")) == snapshot(&tree));
    }
    for root in [&from, &to] {
        fs::set_permissions(root.path().join("tree/read-only"), Permissions::from_mode(0o755))
            .unwrap();
    }
}

#[test]
fn a_socket_is_skipped_and_named() {
    let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::create_dir(from.path().join("run")).unwrap();
    std::os::unix::net::UnixListener::bind(from.path().join("run/s")).unwrap();
    let tally = copy(&from.path().join("."), to.path(), Trust::Host).unwrap();
    assert_eq!((tally.skipped, tally.first_skipped), (1, Some("run/s".into())));
    assert_eq!(snapshot(to.path()).len(), 2);
}

#[test]
fn a_sandbox_sets_no_setuid_bit_and_not_the_mode_of_the_destination() {
    let to = tempfile::tempdir().unwrap();
    let mode = |name| to.path().join(name).metadata().unwrap().mode() & 0o7777;
    let before = mode(".");
    let all = Attributes { mode: u32::MAX, seconds: i64::MAX, nanos: u32::MAX };
    let records = [Record::Directory(b"", all), Record::File(b"f", all), Record::Close];
    let mut unpacker = unpacker_into(to.path(), None, Trust::Sandbox);
    unpacker.feed(&batch(&records)).unwrap();
    unpacker.feed(&batch(&[Record::Close])).unwrap();
    assert_eq!((mode("f"), mode(".")), (0o1777, before));
}

#[test]
fn a_tree_that_is_cut_short_leaves_no_part_of_a_file() {
    let to = tempfile::tempdir().unwrap();
    fs::write(to.path().join("old"), "kept").unwrap();
    for name in ["old", "new"] {
        let mut unpacker = unpacker_into(to.path(), Some(name.as_bytes()), Trust::Sandbox);
        unpacker.feed(&batch(&[Record::File(b"", PLAIN), Record::Content([9, 0, 0, 0])])).unwrap();
        assert!(matches!(unpacker.finish(), Err(TreeError::Malformed(_))));
    }
    assert_eq!(to.path().read_dir().unwrap().count(), 1);
    assert_eq!(fs::read(to.path().join("old")).unwrap(), b"kept");
}

#[test]
fn nesting_is_bounded() {
    let to = tempfile::tempdir().unwrap();
    let mut unpacker = unpacker_into(to.path(), None, Trust::Sandbox);
    unpacker.feed(&batch(&vec![Record::Directory(b"d", PLAIN); MAX_DEPTH])).unwrap();
    let error = unpacker.feed(&batch(&[Record::Directory(b"d", PLAIN)])).unwrap_err();
    assert_eq!(error.to_string(), "directories are nested more than 200 deep");
}

#[test]
fn names_that_lead_elsewhere_are_refused() {
    let to = tempfile::tempdir().unwrap();
    for name in [&b".."[..], b".", b"", b"../f", b"a/b", b"/f", b"f\0", &[b'n'; MAX_NAME + 1]] {
        let records = [Record::Directory(b"", PLAIN), Record::File(name, PLAIN)];
        let fed = unpacker_into(to.path(), None, Trust::Sandbox).feed(&batch(&records));
        assert!(matches!(fed, Err(TreeError::Malformed(_))), "{name:?}");
    }
}

#[test]
fn a_source_is_named_as_docker_cp_names_it() {
    for (source, name) in [("a/b", Some("b")), ("a/b//", Some("b")), (".b", Some(".b"))] {
        assert_eq!(source_name(source.as_bytes()), name.map(str::as_bytes));
    }
    for contents in ["a/.", "a/./", ".", "..", "/"] {
        assert_eq!(source_name(contents.as_bytes()), None);
    }
}

#[test]
fn records_keep_their_released_bytes() {
    let records = [
        Record::Directory(b"d", PLAIN),
        Record::File(b"f", PLAIN),
        Record::Content([1, 0, 0, 0]),
        Record::Close,
        Record::Symlink(b"l", b"t", PLAIN),
        Record::Skipped(b"s"),
    ];
    let expected = b"\0\x01d\xed\x03\x02\x02\x01\x01f\xed\x03\x02\x02\x02\x01\0\0\0x\x03\
                     \x04\x01l\x01t\xed\x03\x02\x02\x05\x01s";
    assert_eq!(batch(&records), expected);
}

fn hostile_record() -> impl Strategy<Value = Record<'static>> {
    let name = prop_oneof![
        9 => prop::sample::select(&["a", "b", "to-directory", "to-file", "hard", "dangling"][..]),
        1 => prop::sample::select(&["..", "../outside", "../outside/file", "to-directory/x"][..]),
    ];
    let target = prop::sample::select(&["../outside", "../outside/file", "../outside/x", ".."][..]);
    (0..7, name, target).prop_map(|(kind, name, target)| match kind {
        0 => Record::Directory(name.as_bytes(), PLAIN),
        1 | 2 => Record::File(name.as_bytes(), PLAIN),
        3 | 4 => Record::Symlink(name.as_bytes(), target.as_bytes(), PLAIN),
        5 => Record::Close,
        _ => Record::Skipped(name.as_bytes()),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_tree_changes_anything_outside_its_destination(
        records in prop::collection::vec(hostile_record(), 1..24),
        noise in prop::collection::vec(0..8u8, 0..16),
    ) {
        let root = tempfile::tempdir().unwrap();
        let (inside, outside) = (root.path().join("inside"), root.path().join("outside"));
        fs::create_dir(&inside).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), "untouched").unwrap();
        symlink(&outside, inside.join("to-directory")).unwrap();
        symlink(outside.join("file"), inside.join("to-file")).unwrap();
        symlink(outside.join("new"), inside.join("dangling")).unwrap();
        fs::hard_link(outside.join("file"), inside.join("hard")).unwrap();
        let elsewhere = || {
            let top = root.path().metadata().unwrap();
            let entries = root.path().read_dir().unwrap().count();
            (snapshot(&outside), entries, top.mode(), top.mtime(), top.mtime_nsec())
        };
        let before = elsewhere();

        let mut unpacker = unpacker_into(&inside, None, Trust::Sandbox);
        unpacker.feed(&batch(&[Record::Directory(b"..", PLAIN)])).unwrap();
        // It is fed on after an error, which reaches more states than stopping would.
        for record in records {
            let whole_file = [record.clone(), Record::Content([3, 0, 0, 0]), Record::Close];
            let length = if matches!(record, Record::File(..)) { 3 } else { 1 };
            let _ = unpacker.feed(&batch(&whole_file[..length]));
        }
        let _ = unpacker.feed(&noise);
        drop(unpacker);
        prop_assert_eq!(elsewhere(), before);
        // The noise may have made a directory that a plain user could not delete.
        std::process::Command::new("chmod").args(["-R", "u+rwx"]).arg(&inside).status().unwrap();
    }
}
