//! A directory to unpack into, with a neighbour that must not change.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Gives `unpack` an empty directory. `../a` and `/tmp/a` are there to be attacked.
pub fn stay_untouched(unpack: impl FnOnce(&Path)) {
    let top = tempfile::tempdir().unwrap();
    let (inside, neighbour) = (top.path().join("inside"), top.path().join("a"));
    let watched = [top.path(), &neighbour, Path::new("/tmp"), Path::new("/tmp/a")];
    fs::create_dir(&inside).unwrap();
    fs::write(watched[1], "precious").unwrap();
    fs::write(watched[3], "precious").unwrap();
    let state = || {
        let all = watched.map(|path| fs::symlink_metadata(path).unwrap());
        all.map(|it| (it.mode(), it.nlink(), it.size(), it.mtime(), it.mtime_nsec()))
    };

    let before = state();
    unpack(&inside);
    assert_eq!(state(), before);
}
