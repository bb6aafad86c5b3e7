use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use crate::message::{self, Change, Event, Job, LayerJob};

/// The job's changes, and its last word.
fn run(job: Job) -> (Vec<(Change, String)>, Event) {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    std::thread::spawn(move || super::serve_with_layers(theirs.as_fd(), theirs.as_fd()));
    ours.write_all(&message::frame(&job).unwrap()).unwrap();
    let (mut events, mut changes) = (BufReader::new(ours), Vec::new());
    loop {
        match message::read(&mut events, &mut Vec::new()).unwrap().unwrap() {
            Event::Progress(_) => {}
            Event::Changed(how, path) => changes.push((how, String::from_utf8(path).unwrap())),
            end => return (changes, end),
        }
    }
}

fn done(job: Job) -> u64 {
    match run(job).1 {
        Event::Done(result) => result,
        other => panic!("{other:?}"),
    }
}

/// On a tmpfs, where a sync costs nothing.
struct World(tempfile::TempDir);

impl World {
    fn new() -> Self {
        let world = Self(tempfile::tempdir_in("/dev/shm").unwrap());
        ["tree", "outside"].iter().for_each(|it| fs::create_dir(world.at(it)).unwrap());
        world
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), content).unwrap();
    }

    fn save(&self, id: u64) -> u64 {
        done(Job::Save { vault: self.at("vault"), tree: self.at("tree"), id })
    }

    fn restore(&self, id: u64) {
        done(Job::Restore {
            vault: self.at("vault"),
            tree: self.at("tree"),
            id,
            is_borrowed: false,
        });
    }
}

fn names(directory: &Path) -> Vec<String> {
    let listing = fs::read_dir(directory).unwrap();
    let mut all: Vec<_> = listing.map(|it| it.unwrap().file_name().display().to_string()).collect();
    all.sort();
    all
}

#[test]
fn a_symlink_that_takes_a_directorys_place_leads_nowhere() {
    let world = World::new();
    world.write("tree/a/file", "saved");
    world.write("outside/file", "not ours");
    world.save(1);
    fs::remove_dir_all(world.at("tree/a")).unwrap();
    symlink(world.at("outside"), world.at("tree/a")).unwrap();
    world.save(2);

    world.restore(1);
    assert_eq!(fs::read(world.at("tree/a/file")).unwrap(), b"saved");
    world.restore(2);
    assert!(world.at("tree/a").is_symlink());
    assert_eq!(fs::read(world.at("outside/file")).unwrap(), b"not ours");
    assert!(names(&world.at("vault/1/blobs/000000000002")).is_empty());
}

#[test]
fn only_new_content_takes_space_and_it_goes_with_its_last_state() {
    let world = World::new();
    world.write("tree/large", vec![1; 1 << 20]);
    world.write("tree/small", "one");
    assert!(world.save(1) > 1 << 20);
    world.write("tree/small", "two");
    assert!(world.save(2) < 8192);

    done(Job::Keep { vault: world.at("vault"), ids: vec![2] });
    assert_eq!(names(&world.at("vault/1/blobs/000000000001")).len(), 1);
    fs::remove_file(world.at("tree/large")).unwrap();
    world.restore(2);
    assert_eq!(fs::read(world.at("tree/large")).unwrap(), vec![1; 1 << 20]);

    // The index still names the blobs that go here.
    done(Job::Keep { vault: world.at("vault"), ids: vec![] });
    assert!(names(&world.at("vault/1/blobs")).is_empty());
    assert!(world.save(3) > 1 << 20);
}

#[test]
fn what_a_killed_save_or_removal_left_is_deleted_and_never_used() {
    let world = World::new();
    let keep = |ids: &[u64]| done(Job::Keep { vault: world.at("vault"), ids: ids.into() });
    world.write("tree/file", "first");
    world.save(1);
    // Either leaves all of a state but its list.
    fs::remove_file(world.at("vault/1/lists/000000000001")).unwrap();
    world.save(2);

    keep(&[2]);
    for part in ["lists", "uses", "blobs", "counts"] {
        assert_eq!(names(&world.at("vault/1").join(part)), ["000000000002"]);
    }
    world.write("tree/file", "second");
    world.restore(2);
    assert_eq!(fs::read(world.at("tree/file")).unwrap(), b"first");
}

#[test]
fn a_terabyte_of_hole_is_neither_read_nor_written() {
    let world = World::new();
    File::create(world.at("tree/sparse")).unwrap().write_all_at(b"end", 1 << 40).unwrap();
    assert!(world.save(1) < 1 << 20 && world.save(2) < 4096);
    fs::remove_file(world.at("tree/sparse")).unwrap();
    world.restore(1);
    let restored = fs::metadata(world.at("tree/sparse")).unwrap();
    assert!(restored.len() == (1 << 40) + 3 && restored.blocks() < 8192);
}

#[test]
fn a_path_past_the_limit_is_refused() {
    let world = World::new();
    for _ in 0..70 {
        fs::create_dir(world.at("next")).unwrap();
        fs::rename(world.at("tree"), world.at("next").join("n".repeat(255))).unwrap();
        fs::rename(world.at("next"), world.at("tree")).unwrap();
    }
    let (_, end) = run(Job::Measure { tree: world.at("tree") });
    assert!(matches!(&end, Event::Failed(why) if why.ends_with("16384 bytes long")), "{end:?}");
}

#[test]
fn a_tree_deeper_than_any_path_is_saved_and_one_past_the_limit_is_named() {
    let world = World::new();
    let deepen = |levels| {
        for _ in 0..levels {
            fs::create_dir(world.at("next")).unwrap();
            fs::rename(world.at("tree"), world.at("next/deep")).unwrap();
            fs::rename(world.at("next"), world.at("tree")).unwrap();
        }
    };
    deepen(900);
    world.save(1);
    deepen(1200);
    let (_, end) = run(Job::Save { vault: world.at("vault"), tree: world.at("tree"), id: 2 });
    assert!(
        matches!(&end, Event::Failed(why) if why.ends_with("2048 directories deep")),
        "{end:?}"
    );
    // Removing it level by level would take a descriptor for each.
    while fs::rename(world.at("tree/deep"), world.at("next")).is_ok() {
        fs::remove_dir(world.at("tree")).unwrap();
        fs::rename(world.at("next"), world.at("tree")).unwrap();
    }
}

#[test]
fn layers_and_their_merger_show_what_the_upper_directory_does() {
    let world = World::new();
    world.write("image/kept", "image");
    let save = |number: u32| {
        let (layer, index) =
            (world.at(&format!("layer{number}")), world.at(&format!("index{number}")));
        let earlier = (number > 1).then(|| world.at("index1"));
        done(Job::Layer(LayerJob::Save { upper: world.at("tree"), earlier, index, layer }));
    };
    ["tree/gone/a", "tree/stays/a", "tree/stays/b"].iter().for_each(|it| world.write(it, "1"));
    save(1);
    fs::remove_dir_all(world.at("tree/gone")).unwrap();
    fs::remove_file(world.at("tree/stays/b")).unwrap();
    world.write("tree/stays/a", "2");
    save(2);
    let stack = |names: &[&str]| Vec::from_iter(names.iter().map(|it| world.at(it)));
    let layers = stack(&["layer2", "layer1", "image"]);
    done(Job::Layer(LayerJob::Merge {
        layers: layers.clone(),
        count: 2,
        layer: world.at("merged"),
    }));

    let diff = |old| run(Job::Layer(LayerJob::Diff { old, new: stack(&["tree", "image"]) }));
    assert_eq!(diff(layers), (vec![], Event::Done(0)));
    assert_eq!(diff(stack(&["merged", "image"])), (vec![], Event::Done(0)));
    assert_eq!(names(&world.at("merged/stays")), ["a"]);
    let (deleted, changed) = (Change::Deleted, Change::Changed);
    let expected =
        [(deleted, "/gone"), (deleted, "/gone/a"), (changed, "/stays/a"), (deleted, "/stays/b")];
    assert_eq!(diff(stack(&["layer1", "image"])).0, expected.map(|(how, it)| (how, it.to_owned())));
}
