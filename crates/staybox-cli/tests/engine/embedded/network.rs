//! The default network, with real clients. The rig has no way out, so a public address on its
//! loopback device stands for the internet.

use crate::support::*;

/// Makes a wheel, a Debian package and a repository, and serves them.
const MIRROR: &str = r#"
    set -e
    mkdir -p site/simple/greeting site/debian
    mkdir -p wheel/greeting-1.dist-info && cd wheel
    echo 'print("from pip")' > greeting.py
    printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1\n' > greeting-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > greeting-1.dist-info/WHEEL
    touch greeting-1.dist-info/RECORD
    python -m zipfile -c ../site/simple/greeting/greeting-1-py3-none-any.whl *

    cd .. && mkdir -p deb/DEBIAN deb/usr/bin
    printf 'Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: greets\n' > deb/DEBIAN/control
    printf '#!/bin/sh\necho from apt\n' > deb/usr/bin/greet && chmod +x deb/usr/bin/greet
    printf '#!/bin/sh\nchown daemon:daemon /usr/bin/greet\n' > deb/DEBIAN/postinst && chmod +x deb/DEBIAN/postinst
    dpkg-deb --build deb site/debian/greeting.deb >&2
    cd site/debian
    printf '%s\nFilename: greeting.deb\nSize: %s\nSHA256: %.64s\n' "$(cat ../../deb/DEBIAN/control)" \
        "$(stat -c %s greeting.deb)" "$(sha256sum greeting.deb)" > Packages

    cd .. && git init -q project && cd project
    echo from git > greeting && head -c 3000000 /dev/urandom > ballast
    git add . && git -c user.name=test -c user.email=test@public.test commit -qm Greet
    git update-server-info

    cd ..
    git daemon --export-all --reuseaddr --base-path="$PWD" --listen=11.0.0.1 &
    python -m http.server --bind 11.0.0.1 8000 >/dev/null 2>&1 &
    until curl -s 11.0.0.1:8000 && git ls-remote git://11.0.0.1/project; do sleep 0.1; done >/dev/null 2>&1
    echo ready
    wait
"#;

/// Starts a script that says when it is ready, in a sandbox on the rig's own network.
fn serve(fx: &Fixture, script: &str) -> Running {
    let devices = fx.command("ip").args(["-brief", "-4", "address"]).succeeds();
    let is_the_rig = devices.lines().count() == 1 && devices.contains(" 11.0.0.1/");
    assert!(is_the_rig, "this test needs scripts/rigs/embedded: {devices}");
    let mut server = fx.staybox(["run", "--task=server", "--network=host", "-c", script]).start();
    assert_eq!(server.line(), "ready", "{:?}", server.finish());
    server
}

#[test]
fn pip_apt_and_git_work_with_no_setting() {
    let fx = Fixture::new();
    let _mirror = serve(&fx, MIRROR);

    let pip = "python -m venv venv && venv/bin/pip install -q --disable-pip-version-check \
        --trusted-host public.test --index-url http://public.test:8000/simple greeting && \
        venv/bin/python -m greeting";
    assert_eq!(fx.sh(pip), "from pip");

    let apt = "rm -f /etc/apt/sources.list.d/* && \
        echo 'deb [trusted=yes] http://public.test:8000/debian ./' > /etc/apt/sources.list && \
        (apt-get update && apt-get install -y greeting) >&2 && greet";
    assert_eq!(fx.sh(apt), "from apt");

    // The network comes back with a wake.
    fx.staybox(["stop"]).succeeds();
    for url in ["git://public.test/project", "http://public.test:8000/project/.git"] {
        let git = format!("cd $(mktemp -d) && git clone -q {url} . && cat greeting");
        assert_eq!(fx.sh(&git), "from git");
    }
}

/// Answers on port 8001 with the target of the request, which for a proxy is a whole URL.
const ECHO: &str = r#"exec python -c '
from http.server import *
class Echo(BaseHTTPRequestHandler):
    def do_GET(self): self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + self.path.encode())
server = ThreadingHTTPServer(("", 8001), Echo)
print("ready", flush=True)
server.serve_forever()'"#;

#[test]
fn only_public_addresses_are_reached_and_by_the_hosts_proxy_if_it_has_one() {
    let fx = Fixture::new();
    let _echo = serve(&fx, ECHO);
    let fetch = |task: &str, url: &str| {
        let mut curl = fx.staybox(["run", "--task", task, "--", "curl", "-s", url]);
        let Outcome { code, stdout, .. } = curl.outcome();
        if code == 0 { Ok(stdout) } else { Err(code) }
    };

    assert_eq!(fetch("direct", "11.0.0.1:8001/a").unwrap(), "/a");
    assert_eq!(fetch("direct", "private.test:8001"), Err(6), "no such host");
    assert_eq!(fx.command("curl").args(["-s", "10.0.0.1:8001/b"]).succeeds(), "/b");
    for url in ["10.0.0.1:8001", "host.docker.internal:8001"] {
        // The reset may come while it connects, sends or receives.
        assert!(matches!(fetch("direct", url), Err(7 | 55 | 56)), "{url}");
    }

    fx.staybox(["up", "--task=proxied"]).env("http_proxy", "http://127.0.0.1:8001").succeeds();
    assert_eq!(fetch("proxied", "public.test/c").unwrap(), "http://public.test/c");
    let variables = fx.staybox(["run", "--task=proxied", "--", "env"]).succeeds();
    assert!(!variables.contains("127.0.0.1:8001"), "{variables}");
}

#[test]
fn rules_open_a_private_server_beside_the_public_ones() {
    let fx = Fixture::new();
    let _echo = serve(&fx, &ECHO.replace("8001", "8003"));
    let fetch = |task: &str, url: &str| {
        let result = fx.staybox(["run", "--json", "--task", task, "curl", "-s", url]).outcome();
        let result: serde_json::Value = serde_json::from_str(&result.stdout).unwrap();
        let text = result["blocked"][0]["reason"].as_str().or(result["stdout"].as_str());
        text.unwrap().to_owned()
    };

    fx.staybox(["up", "--task=wild", "--allow=*.test:8003"]).succeeds();
    assert_eq!(fetch("wild", "public.test:8003/a"), "/a");
    assert_eq!(fetch("wild", "private.test:8003"), "it leads to an address that is not public");
    assert_eq!(fetch("wild", "11.0.0.1:8003"), "no rule allows it");

    fx.staybox(["up", "--task=mirror", "--allow=@public", "--allow=10.0.0.0/8:8003"]).succeeds();
    for server in ["11.0.0.1", "public.test", "10.0.0.1", "private.test"] {
        assert_eq!(fetch("mirror", &format!("{server}:8003/b")), "/b");
    }
    assert_eq!(fetch("mirror", "10.0.0.1:8004"), "no rule allows it");
}
