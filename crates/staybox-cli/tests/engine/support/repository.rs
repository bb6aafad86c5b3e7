//! Projects on the host.

use std::path::{Path, PathBuf};

use super::{Fixture, Run};

impl Fixture {
    /// Writes a file beneath the home, with the folders that lead to it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Runs a script on the host, which must succeed, in a folder beneath the home.
    #[track_caller]
    pub fn on_host(&self, folder: impl AsRef<Path>, script: &str) -> String {
        self.command("sh").args(["-ec", script]).current_dir(self.home().join(folder)).succeeds()
    }

    /// Makes a repository with one commit, as a user who has told Git their name.
    pub fn repository(&self, name: &str) {
        let config = "[user]\nname = Ada \\\"L\\\" Zoë\nemail = ada@example.com\n\
                      [protocol \"file\"]\nallow = always\n[alias]\nprivate = status\n";
        self.write(".gitconfig", config);
        self.write(&format!("{name}/src/first"), "1\n");
        self.on_host(name, "git init -q && git add . && git commit -qm first");
    }

    /// `staybox run --here`, in a folder beneath the home.
    pub fn here(&self, folder: &str, script: &str) -> std::process::Command {
        let mut command = self.staybox(["run", "--here", "-c", script]);
        command.current_dir(self.home().join(folder));
        command
    }
}
