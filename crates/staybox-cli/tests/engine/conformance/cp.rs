//! `staybox cp`.

use crate::support::*;

const MAKE_TREE: &str = "
    set -e; mkdir -p tree/read-only/empty; cd tree
    echo text > read-only/file; echo '#!/bin/sh' > tool; ln -s read-only/file link
    chmod 6751 tool; chmod 400 read-only/file; chmod 555 read-only; chmod 750 .
    mkfifo fifo; find . -exec touch -h -d '2001-02-03 04:05:06.5 UTC' {} +";
const DESCRIBE: &str = "find . ! -type p -printf '%p %y %m %T@ %l\n' | sort; cat link";

/// Runs a script on the host, in the fixture's home.
fn on_host(fixture: &Fixture, script: &str) -> String {
    fixture.command("sh").args(["-c", script]).succeeds()
}

#[test]
fn a_tree_keeps_its_modes_times_and_links_both_ways() {
    for fixture in Fixture::each_transport() {
        let fixture = fixture.with("image", image::NONROOT);
        fixture.sh(MAKE_TREE);
        let original = fixture.sh(&format!("cd tree; {DESCRIBE}"));
        let harmless = original.replace(" 6751 ", " 751 ");
        assert_ne!(original, harmless);
        // The second time, each goes over the first, read-only directory and all.
        for _ in 0..2 {
            let out = fixture.staybox(["cp", ":tree", "."]).outcome();
            assert_eq!((out.code, &*out.stdout), (0, ""), "{out:?}");
            assert!(out.stderr.starts_with("warning: skipped tree/fifo: "), "{out:?}");
            assert_eq!(on_host(&fixture, &format!("cd tree; {DESCRIBE}")), harmless);
            fixture.staybox(["cp", "tree", ":/tmp"]).succeeds();
            assert_eq!(fixture.sh(&format!("cd /tmp/tree; {DESCRIBE}")), harmless);
        }
        let user = if fixture.engine().has_other_users() { "agent" } else { "root" };
        assert_eq!(fixture.sh(&format!("find /tmp/tree ! -user {user}")), "");
        on_host(&fixture, "chmod -R u+w tree");
    }
}

#[test]
fn a_copy_goes_where_docker_cp_would_put_it() {
    let fixture = Fixture::new().with("image", image::BUSYBOX);
    // The source, the destination, and where the file arrives or what the error says.
    let rules = [
        ("file", "new", Ok("new")),
        ("file", "taken", Ok("taken")),
        ("file", "folder", Ok("folder/file")),
        ("file", "to-folder", Ok("folder/file")),
        ("file", "new/", Err("no such directory")),
        ("file", "taken/", Err("no such directory")),
        ("file", "missing/new", Err("No such file")),
        ("file", "clash", Err("clash/file")),
        ("dir", "new", Ok("new/inner")),
        ("dir/", "new/", Ok("new/inner")),
        ("dir/.", "new", Ok("new/inner")),
        ("dir", "folder", Ok("folder/dir/inner")),
        ("dir/", "folder/", Ok("folder/dir/inner")),
        ("dir/.", "folder", Ok("folder/inner")),
        ("to-dir/", "folder", Ok("folder/to-dir/inner")),
        ("dir", "taken", Err("cannot replace a file")),
        ("missing", "new", Err("No such file")),
    ];
    let setup = format!(
        "set -e; mkdir -p from/dir; echo sent | tee from/file > from/dir/inner; ln -s dir from/to-dir
        for n in $(seq {}); do
            mkdir -p $n/folder $n/clash/file; echo old > $n/taken; ln -s folder $n/to-folder
        done",
        rules.len()
    );
    fixture.sh(&setup);
    on_host(&fixture, &setup);
    let mut expected = Vec::new();
    for (n, (source, destination, outcome)) in (1..).zip(rules) {
        for (from, to) in [("", ":"), (":", "")] {
            let paths = [format!("{from}from/{source}"), format!("{to}{n}/{destination}")];
            let mut copy = fixture.staybox(["cp", &paths[0], &paths[1]]);
            match outcome {
                Ok(_) => drop(copy.succeeds()),
                Err(reason) => assert!(copy.refuses().contains(reason), "{paths:?}"),
            }
        }
        expected.extend(outcome.map(|path| format!("{n}/{path}")));
    }
    expected.sort();
    let arrived = "find [0-9]* -type f | xargs grep -l sent | sort";
    assert_eq!(fixture.sh(arrived), expected.join("\n"));
    assert_eq!(on_host(&fixture, arrived), expected.join("\n"));

    fixture.staybox(["cp", "-L", "from/to-dir", ":"]).succeeds();
    fixture.staybox(["cp", "-L", ":from/to-dir", "."]).succeeds();
    assert_eq!(fixture.sh("find to-dir -type f"), "to-dir/inner");
    assert_eq!(on_host(&fixture, "find to-dir -type f"), "to-dir/inner");
}

#[test]
fn links_from_a_sandbox_lead_no_later_copy_outside_the_destination() {
    let fixture = Fixture::new().with("image", image::BUSYBOX);
    on_host(&fixture, "mkdir outside; echo untouched > outside/file");
    let outside = fixture.home().join("outside");
    let outside = outside.display();
    fixture.sh(&format!(
        "mkdir links; ln -s {outside} links/folder; ln -s {outside}/file links/file
        mkdir -p files trees/folder; echo new | tee files/file > trees/folder/file"
    ));
    fixture.staybox(["cp", ":links", "out"]).succeeds();
    fixture.staybox(["cp", ":links/file", "single"]).succeeds();
    assert!(fixture.home().join("out/folder").is_symlink());

    fixture.staybox(["cp", ":files/.", "out"]).succeeds();
    fixture.staybox(["cp", ":files/file", "single"]).succeeds();
    assert!(fixture.staybox(["cp", ":trees/.", "out"]).refuses().contains("out/folder"));
    assert!(fixture.staybox(["cp", ":links/folder", "trap"]).refuses().contains("is a link"));
    assert_eq!(on_host(&fixture, "cat out/file single outside/*"), "new\nnew\nuntouched");
    assert!(!fixture.home().join("trap").is_symlink());
}
