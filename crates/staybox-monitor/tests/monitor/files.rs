use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};

use staybox_monitor::api::{Ids, Ownership};

use crate::fixture::Fixture;

#[test]
fn any_tree_that_a_sandbox_made_is_deleted_and_nothing_beyond_it() {
    let fixture = Fixture::new();
    fs::create_dir(fixture.path("other")).unwrap();
    fs::write(fixture.path("other/file"), "").unwrap();
    fixture.output(
        "cd /shared; ln -s ../other link; mkdir 1 2 locked; touch locked/file 2/file; mkfifo fifo
         chown -R 4242:4242 locked; chmod 0 locked
         perl -e 'for (1..3000) { mkdir q(d); chdir q(d) or die }'",
    );
    for _ in 0..2 {
        fixture.monitor.delete(fixture.config.ids, &fixture.path("shared")).unwrap();
    }
    assert!(!fixture.path("shared").exists() && fixture.path("other/file").exists());
}

#[test]
fn owners_are_set_in_a_sandboxs_ids_and_only_in_the_tree() {
    let fixture = Fixture::new();
    let (ids, layer) = (fixture.config.ids, fixture.path("layer"));
    let name = OsStr::from_bytes(b"\xff");
    fs::write(layer.join(name), "").unwrap();
    fs::write(fixture.path("outside"), "").unwrap();
    symlink(fixture.home.path(), layer.join("link")).unwrap();
    let owner = |path: &OsStr, mode| Ownership { path: path.into(), uid: 7, gid: 8, mode };
    let owners = [owner(name, Some(0o4751)), owner("link".as_ref(), None)];
    fixture.monitor.chown(ids, &layer, &owners).unwrap();
    let expected = if ids == Ids::Single { "0:0 4751\n0:0 777\n" } else { "7:8 4751\n7:8 777\n" };
    assert_eq!(fixture.output("stat -c '%u:%g %a' /? /link"), expected);

    let facts = || fs::metadata(fixture.path("outside")).map(|it| (it.uid(), it.mode())).unwrap();
    let before = facts();
    for path in ["../outside", "link/outside"] {
        fixture.monitor.chown(ids, &layer, &[owner(path.as_ref(), Some(0))]).unwrap_err();
    }
    assert_eq!(facts(), before);
}

#[test]
fn a_package_manager_can_change_owners_and_users_with_any_ids() {
    let mut fixture = Fixture::new();
    fs::create_dir_all(fixture.path("layer/etc/apt/apt.conf.d")).unwrap();
    let script = "touch /file; chown 42:43 /file; stat -c %u /file; ls /etc/apt/apt.conf.d
                  setpriv --reuid 42 --regid 43 --clear-groups id -u";
    let available = std::mem::replace(&mut fixture.config.ids, Ids::Single);
    assert_eq!(fixture.output(script), "0\n00staybox\n0\n");
    fixture.config.ids = available;
    let expected =
        if available == Ids::Single { "0\n00staybox\n0\n" } else { "42\n00staybox\n42\n" };
    assert_eq!(fixture.output(script), expected);
}
