//! Files, through the library.

use std::fmt::Debug;

use staybox::{ErrorKind, FileKind, Sandbox};

use crate::support::*;

#[track_caller]
fn kind<T: Debug>(result: staybox::Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

async fn names(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    let entries = sandbox.list_directory(directory).await.unwrap().collect().await.unwrap();
    entries.into_iter().map(|entry| entry.name.into_string().unwrap()).collect()
}

async fn text(sandbox: &Sandbox, path: &str) -> String {
    String::from_utf8(sandbox.read_file(path).await.unwrap()).unwrap()
}

#[tokio::test]
async fn files_need_no_program_in_the_image() {
    for fixture in Fixture::each_transport() {
        let fixture = fixture.with("image", image::NOSHELL);
        let sandbox = fixture.builder().open().await.unwrap();
        bytes_come_back_whole_or_by_range(&sandbox).await;
        errors_are_typed(&sandbox).await;
        a_write_shows_only_once_it_is_committed(&sandbox).await;
        a_long_listing_and_a_removal_miss_nothing(&fixture, &sandbox).await;
    }
}

async fn bytes_come_back_whole_or_by_range(sandbox: &Sandbox) {
    let content: Vec<u8> = (0..1_000_003u32).map(|n| (n % 251) as u8).collect();
    sandbox.write_file("new/parents/a \n'é", &content).await.unwrap();
    let path = "/workspace/new/../new/parents/a \n'é";
    assert!(sandbox.read_file(path).await.unwrap() == content);
    let stat = sandbox.stat(path).await.unwrap();
    assert_eq!((stat.kind, stat.size, stat.mode), (FileKind::File, 1_000_003, 0o644));

    let ranges = [(7..300_000, 7..300_000), (1_000_000..u64::MAX, 1_000_000..1_000_003)];
    for (range, expected) in ranges.into_iter().chain([(5..5, 0..0), (1 << 63..u64::MAX, 0..0)]) {
        let (mut reader, mut read) = (sandbox.open_file(path, range).await.unwrap(), Vec::new());
        while let Some(chunk) = reader.chunk().await.unwrap() {
            read.extend(chunk);
        }
        assert!(read == content[expected]);
    }
    sandbox.write_file("new/empty", "").await.unwrap();
    assert_eq!(text(sandbox, "new/empty").await, "");
    assert_eq!(sandbox.stat("/proc/version").await.unwrap().size, 0);
    assert!(text(sandbox, "/proc/version").await.starts_with("Linux version"));
}

async fn errors_are_typed(sandbox: &Sandbox) {
    sandbox.write_file("full/file", "x").await.unwrap();
    let missing = sandbox.read_file("missing").await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
    assert_eq!(
        missing.to_string(),
        "cannot read missing in the sandbox: No such file or directory"
    );
    assert_eq!(kind(sandbox.stat("missing").await), ErrorKind::NotFound);
    assert_eq!(kind(sandbox.remove_tree("missing").await), ErrorKind::NotFound);
    assert_eq!(kind(sandbox.read_file("full").await), ErrorKind::IsADirectory);
    assert_eq!(kind(sandbox.write_file("full", "").await), ErrorKind::IsADirectory);
    assert_eq!(kind(sandbox.write_file("missing/", "").await), ErrorKind::IsADirectory);
    assert_eq!(kind(sandbox.remove_file("full").await), ErrorKind::IsADirectory);
    assert_eq!(kind(sandbox.list_directory("full/file").await), ErrorKind::NotADirectory);
    assert_eq!(kind(sandbox.write_file("full/file/below", "").await), ErrorKind::NotADirectory);
    for path in ["", "a\0b", "/dev/zero", &"n".repeat(300), &"a/".repeat(3000)] {
        assert_eq!(kind(sandbox.read_file(path).await), ErrorKind::InvalidInput, "{path}");
    }
    for path in ["/", ".", "full/.."] {
        assert_eq!(kind(sandbox.remove_tree(path).await), ErrorKind::InvalidInput, "{path}");
    }
    assert_eq!(names(sandbox, ".").await, ["full", "new"]);
}

async fn a_write_shows_only_once_it_is_committed(sandbox: &Sandbox) {
    sandbox.write_file("draft/file", "old").await.unwrap();
    for path in ["draft/file", "draft/made/for/it"] {
        let mut writer = sandbox.create_file(path).await.unwrap();
        writer.write(vec![b'x'; 1 << 20]).await.unwrap();
        assert_eq!(text(sandbox, "draft/file").await, "old");
        drop(writer);
        eventually_async("it has left nothing", async || names(sandbox, "draft").await == ["file"])
            .await;
    }
    assert_eq!(text(sandbox, "draft/file").await, "old");
}

async fn a_long_listing_and_a_removal_miss_nothing(fixture: &Fixture, sandbox: &Sandbox) {
    let many = fixture.home().join("tree/many");
    std::fs::create_dir_all(&many).unwrap();
    let expected: Vec<_> = (0..700).map(|n| format!("{n:0200}")).collect();
    expected.iter().for_each(|name| std::fs::write(many.join(name), name).unwrap());
    std::os::unix::fs::symlink("../full", fixture.home().join("tree/link")).unwrap();
    let copied = sandbox.copy_in(fixture.home().join("tree"), ".").run().await.unwrap();
    assert_eq!((copied.files, copied.bytes), (701, 140_000));
    assert_eq!(names(sandbox, "tree/many").await, expected);
    assert_eq!(sandbox.stat("tree/link").await.unwrap().kind, FileKind::Directory);
    assert_eq!(sandbox.stat_link("tree/link").await.unwrap().link_target, Some("../full".into()));
    let back = sandbox.copy_out("tree", fixture.home().join("back")).run().await.unwrap();
    assert_eq!(back, copied);

    sandbox.remove_tree("tree/").await.unwrap();
    assert_eq!(kind(sandbox.stat("tree").await), ErrorKind::NotFound);
    assert_eq!(names(sandbox, "full").await, ["file"]);
}

#[tokio::test]
async fn files_are_handled_with_the_rights_of_the_user() {
    let fixture = Fixture::new().with("image", image::NONROOT);
    let agent = fixture.builder().open().await.unwrap();
    let root = fixture.builder().command_user("root").open().await.unwrap();
    let setup = "
        set -e; mkdir -p /srv/closed; cd /srv; touch closed/mine; chown agent closed/mine
        echo secret > secret; chmod 600 secret
        groupadd team; usermod -aG team agent; cd /workspace
        echo 'the old text' > shared; chgrp team shared; chmod 660 shared
        touch script locked; chown agent script locked; chmod 750 script; chmod 444 locked
        ln -s script link; ln -s made/later dangling; ln -s loop loop; mkfifo fifo
        ln -s /proc/1/fd/0 descriptor; cp /bin/sleep running; ./running 600 &";
    fixture.staybox(["run", "-u", "root", "-c", setup]).succeeds();
    let owner = async |path| agent.stat(path).await.map(|it| (it.uid, it.mode)).unwrap();

    let denied = ErrorKind::PermissionDenied;
    assert_eq!(kind(agent.read_file("/srv/secret").await), denied);
    assert_eq!(text(&root, "/srv/secret").await, "secret\n");
    assert_eq!(kind(agent.write_file("/srv/new", "").await), denied);
    assert_eq!(kind(agent.write_file("locked", "").await), denied);
    assert_eq!(kind(agent.remove_tree("/srv/closed").await), denied);
    assert_eq!(kind(agent.list_directory("/root").await), denied);
    assert_eq!(kind(agent.copy_out("/srv", fixture.home()).run().await), denied);

    // Each keeps its mode and owner, by a rename or, where none could do it, in place.
    let kept =
        [("link", (1000, 0o750)), ("shared", (0, 0o660)), ("/srv/closed/mine", (1000, 0o644))];
    for (path, expected) in kept {
        for (sandbox, content) in [(&root, "written by root"), (&agent, "by agent")] {
            sandbox.write_file(path, content).await.unwrap();
            assert_eq!((&*text(&agent, path).await, owner(path).await), (content, expected));
        }
    }
    assert_eq!(text(&agent, "script").await, "by agent");
    agent.write_file("dangling", "").await.unwrap();
    assert_eq!((owner("made").await, owner("made/later").await), ((1000, 0o755), (1000, 0o644)));
    root.write_file("running", "replaced").await.unwrap();
    assert_eq!(fixture.sh("find /workspace /tmp /srv -name '.staybox*'"), "");

    assert_eq!(kind(agent.read_file("fifo").await), ErrorKind::InvalidInput);
    assert_eq!(kind(agent.write_file("fifo", "").await), ErrorKind::InvalidInput);
    assert_eq!(kind(agent.read_file("loop").await), ErrorKind::Io);

    for own in ["self/maps", "1/environ", "thread-self/maps", "1/net/../maps", "1/./fdinfo/0"] {
        assert_eq!(kind(agent.read_file(format!("/proc/{own}")).await), denied, "{own}");
    }
    assert_eq!(kind(agent.stat("descriptor").await), denied);
    assert_eq!(kind(agent.list_directory("/proc/self/fd").await), denied);
    assert_eq!(kind(agent.copy_out("/proc", fixture.home()).run().await), ErrorKind::InvalidInput);
    assert!(text(&agent, "/proc/mounts").await.contains("/workspace"));

    // The guest can still be started as a bridge, after all those changes of ids.
    assert_eq!(fixture.with("transport", "bridge").sh("cat shared"), "by agent");
}
