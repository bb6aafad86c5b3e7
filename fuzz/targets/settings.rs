//! Settings are read or refused, and an edit never spoils a file that could be read.

#![no_main]

use std::fs;

use staybox::Sandbox;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    // Hermes's folder is named by a variable, which scripts/fuzz sets.
    let home = std::path::PathBuf::from(std::env::var_os("HERMES_HOME").unwrap());
    for (file, hermes) in [("config.toml", false), ("config.yaml", true), (".env", true)] {
        fs::write(home.join(file), text).unwrap();
        let builder = || Sandbox::builder().home(&home).hermes(hermes);
        _ = builder().env_file(home.join(file)).manager();

        let config = builder().config();
        let key = if hermes { "docker_image" } else { "image" };
        if config.list().is_ok() && config.set(key, "other").is_ok() {
            config.list().unwrap();
        }
        for file in [file, "config.yaml"] {
            _ = fs::remove_file(home.join(file));
        }
    }
});
