//! Servers on this machine's loopback, which a sandbox with rules knows by two names.

use std::process::Command;

use tempfile::TempDir;

use super::{Fixture, Run, Running};

pub struct Site {
    /// Each is `HOST:PORT`, under the name that the tests allow.
    pub http: String,
    pub https: String,
    /// It sends back what it gets.
    pub echo: String,
    /// It speaks first.
    pub greeter: String,
    /// What the servers take for the real token.
    pub token: String,
    directory: TempDir,
    _server: Running,
}

impl Site {
    pub const NAME: &str = "host.docker.internal";
    pub const OTHER_NAME: &str = "host.containers.internal";

    pub fn start() -> Self {
        let (directory, token) = (TempDir::new().unwrap(), format!("{:032x}", fastrand::u128(..)));
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("site.py"), &token]).current_dir(&directory);
        let mut server = python.start();
        let line = server.line();
        let all = Vec::from_iter(line.split(' ').map(|port| format!("{}:{port}", Self::NAME)));
        let Ok([http, https, echo, greeter]) = <[String; 4]>::try_from(all) else {
            panic!("{:?}", server.finish())
        };
        Self { http, https, echo, greeter, token, directory, _server: server }
    }

    /// The same server under its other name.
    pub fn other(server: &str) -> String {
        server.replace(Self::NAME, Self::OTHER_NAME)
    }

    /// `staybox`, on a host that has the token and trusts the site.
    pub fn staybox<'a>(&self, fx: &Fixture, args: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = fx.staybox(args);
        command
            .env("TOKEN", &self.token)
            .env("SSL_CERT_FILE", self.directory.path().join("ca.pem"));
        command
    }

    /// The site's authority, as PEM.
    pub fn authority(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("ca.pem")).unwrap()
    }
}
