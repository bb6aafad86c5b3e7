//! A project's file is refused, or asks for nothing beyond its project.

#![no_main]

use std::fs;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let home = tempfile::tempdir().unwrap();
    let project = home.path().join("app");
    fs::create_dir(&project).unwrap();
    fs::write(project.join("Dockerfile"), "FROM scratch").unwrap();
    for file in ["compose.yaml", "devcontainer.json"].map(|name| project.join(name)) {
        fs::write(&file, text).unwrap();
        for path in staybox::host_paths_of(&file, home.path()).into_iter().flatten() {
            assert!(path.starts_with(&project), "{}", path.display());
        }
    }
});
