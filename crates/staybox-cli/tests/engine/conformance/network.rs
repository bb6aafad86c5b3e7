//! Allow-lists, with real clients. The only servers are the tests' own, on this machine's loopback.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::*;

/// Debian has this for `venv`, and it runs as it is.
const PIP: &str = "python $(ls /usr/share/python-wheels/pip-*)/pip --disable-pip-version-check -q \
                   install --retries 0 --target lib";

/// None on an engine that refuses rules, which a test below shows.
pub(super) fn each_fixture() -> impl Iterator<Item = Fixture> {
    Fixture::each_transport().filter(|fx| fx.engine() != Engine::Kubernetes)
}

fn up(fx: &Fixture, rules: &[&str]) {
    fx.staybox(["up"]).args(rules.iter().flat_map(|rule| ["--allow", rule])).succeeds();
}

/// A script that sends some text to a server, and prints the first that comes back.
fn raw(server: &str, text: &str) -> String {
    let (host, port) = server.split_once(':').unwrap();
    format!(
        "python -c 'import socket; s = socket.create_connection((\"{host}\", {port}), 60); \
         s.sendall(b\"{text}\"); print(s.recv(99).decode())'"
    )
}

/// Runs a script that must fail, and gives what was blocked meanwhile.
#[track_caller]
fn blocked(fx: &Fixture, script: &str) -> String {
    let outcome = fx.staybox(["run", "--json", "-c", script]).outcome();
    assert_ne!(outcome.code, 0, "{script}: {outcome:#?}");
    let result: serde_json::Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let line = |it: &serde_json::Value| {
        format!("{} {}", it["host"].as_str().unwrap(), it["reason"].as_str().unwrap())
    };
    Vec::from_iter(result["blocked"].as_array().into_iter().flatten().map(line)).join("; ")
}

fn gateway_socket(fx: &Fixture) -> PathBuf {
    let within = |path| fs::read_dir(path).into_iter().flatten().map(|it| it.unwrap().path());
    let sockets =
        within(fx.home().join("state")).flat_map(within).map(|it| it.join("gateway.sock"));
    sockets.into_iter().find(|it| it.exists()).expect("a gateway")
}

/// The process of the fixture's gateway, if that runs.
async fn gateway_at(socket: &std::path::Path) -> Option<Pid> {
    let directory = File::open(socket.parent()?).ok()?;
    let short = format!("/proc/self/fd/{}/gateway.sock", directory.as_raw_fd());
    let connection = tokio::net::UnixStream::connect(short).await.ok()?;
    Pid::from_raw(connection.peer_cred().unwrap().pid()?)
}

#[test]
fn an_engine_that_cannot_enforce_rules_refuses_them() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let mut up = fx.staybox(["up", "--allow", "a.test"]);
    if fx.engine() == Engine::Kubernetes {
        return assert!(up.refuses().contains("cannot have rules or secrets"));
    }
    up.succeeds();
    assert_eq!(fx.staybox(["status", "--json"]).json()["network"], "allow-list");
    // It is never taken for the network that another caller asks for.
    for flags in [["--network", "none"], ["--allow", "b.test"]] {
        assert!(fx.staybox(["up"]).args(flags).refuses().contains("it does allow a.test"));
    }
}

#[test]
fn real_clients_reach_what_is_allowed() {
    let site = Site::start();
    let Site { http, https, echo, greeter, .. } = &site;
    for fx in each_fixture() {
        up(&fx, &[http, https, echo, greeter]);
        fx.staybox(["run", "-c", "cat > ca.pem"]).outcome_given(site.authority());
        let script = format!(
            "set -e
            for direct in none.test {name}; do
                curl -sS --noproxy $direct http://{http}/token --cacert ca.pem https://{https}/token
            done; echo
            git clone -q http://{http}/project.git 2>&1
            {PIP} --trusted-host {http} --index-url http://{http}/simple greeting
            PYTHONPATH=lib python -m greeting
            rm -f /etc/apt/sources.list.d/*
            echo 'deb [trusted=yes] http://{http}/debian ./' > /etc/apt/sources.list
            (apt-get update && apt-get download greeting) >&2
            dpkg-deb -x greeting*.deb deb && deb/usr/bin/greet
            {}; {}; {}",
            raw(echo, r"\0binary"),
            raw(echo, "no end of line"),
            raw(greeter, ""),
            name = Site::NAME,
        );
        let heard = fx.sh(&script);
        let expected = "not realnot realnot realnot real\n\
            warning: You appear to have cloned an empty repository.\n\
            from pip\nfrom apt\n\0binary\nno end of line\nhello";
        assert_eq!(heard, expected);
    }
}

#[test]
fn root_reaches_nothing_else() {
    let site = Site::start();
    let Site { http, https, echo, .. } = &site;
    let (name, other) = (Site::NAME, Site::OTHER_NAME);
    for fx in each_fixture() {
        up(&fx, &[http, https]);
        let refused = format!("{other} no rule allows it");
        assert_eq!(blocked(&fx, &format!("curl -f {}", Site::other(http))), refused);
        let redirect = format!("curl -fL {http}/redirect?http://{}/token", Site::other(http));
        assert_eq!(blocked(&fx, &redirect), refused);
        assert_eq!(blocked(&fx, &format!("curl -f {echo}")), format!("{name} no rule allows it"));
        assert_eq!(blocked(&fx, "getent hosts refused.test"), "refused.test no rule allows it");
        blocked(&fx, &raw(echo, "?"));
        blocked(&fx, &raw(&http.replace(name, "127.0.0.1"), r"GET / HTTP/1.0\n\n"));

        // With the proxy that some engines offer, and without.
        for way in ["", "--noproxy '*'"] {
            let second = format!(
                "curl -f {way} {http}/token --next -f {way} -H 'Host: {other}' {http}/token"
            );
            assert_eq!(blocked(&fx, &second), format!("{name} its request names {other}"));
            let hello = format!("curl -k {way} --connect-to ::{https} https://{other}/token");
            assert_eq!(blocked(&fx, &hello), format!("{name} its TLS hello names {other}"));
        }
    }
}

#[test]
fn a_blocked_install_says_how_to_allow_it() {
    let Some(fx) = each_fixture().next() else { return };
    up(&fx, &["*.a.test"]);
    let install = format!("{PIP} --index-url https://mirror.test/simple greeting");
    let flags = "--allow '*.a.test' --allow mirror.test";
    let command = format!("`staybox update {flags}`");

    let stderr = fx.staybox(["run", "-c", &install]).outcome().stderr;
    assert!(stderr.contains("rules blocked mirror.test") && stderr.contains(&command), "{stderr}");
    assert_eq!(fx.staybox(["run", "true"]).outcome().stderr, "");
    assert_eq!(fx.staybox(["net", "--suggest"]).succeeds(), flags);
    assert!(fx.staybox(["net"]).succeeds().contains("blocked"));
    let network = fx.staybox(["net", "--json"]).json();
    assert_eq!((&network["allow"], &network["running"]), (&json!(["*.a.test"]), &json!(true)));
    assert_eq!(network["connections"][0]["allow"], "mirror.test");

    let mut model = Mcp::connect(&mut fx.staybox(["mcp"]));
    let mut call = |tool, arguments| {
        let id = model.begin(tool, arguments);
        model.response(id)["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    };
    let told = call("run", json!({ "command": install }));
    assert!(told.contains("rules blocked mirror.test") && told.contains(&command), "{told}");
    call("run", json!({ "command": "getent hosts job.test", "background": true }));
    let told = call("job_output", json!({ "job": 1, "wait": 60 }));
    assert!(told.contains("--allow job.test"), "{told}");
}

#[tokio::test]
async fn the_gateway_serves_with_no_client_is_mended_and_ends_with_its_sandbox() {
    let site = Site::start();
    let http = &site.http;
    for fx in each_fixture() {
        let fx = fx.with("lifetime_seconds", "1");
        let shared = fx.home().join("shared");
        fs::create_dir(&shared).unwrap();
        // It fetches once as it starts, and then whenever it is asked to, with no client there.
        let script = format!(
            "cd /shared; until [ -e end ]; do
                curl -s {http}/token > draft; echo \" $?\" >> draft; mv draft answer
                until [ -e end ] || [ ! -e answer ]; do sleep 0.05; done
            done"
        );
        fx.staybox(["up", "--allow", http, "-v", "shared:/shared", "--on-start", &script])
            .succeeds();
        let answer = || {
            eventually("the job has fetched", || shared.join("answer").exists());
            fs::read_to_string(shared.join("answer")).unwrap()
        };
        let fetch_again = || fs::remove_file(shared.join("answer")).map(|()| answer()).unwrap();
        assert_eq!([answer(), fetch_again()], ["not real 0\n"; 2]);

        let socket = gateway_socket(&fx);
        let kill = async || {
            kill_process(gateway_at(&socket).await.unwrap(), Signal::KILL).unwrap();
            eventually_async("it has gone", async || gateway_at(&socket).await.is_none()).await;
        };
        kill().await;
        assert!(!fetch_again().contains("real"));
        let handle = fx.builder().open().await.unwrap();
        assert_eq!(fetch_again(), "not real 0\n");

        kill().await;
        let output = handle.shell(format!("curl -s {http}/token")).output().await.unwrap();
        assert_eq!(output.stdout_text(), "not real");
        handle.close().await.unwrap();

        fs::write(shared.join("end"), "").unwrap();
        eventually("the sandbox sleeps", || !fx.container().is_running());
        eventually("its gateway has ended", || !socket.exists());
    }
}

#[test]
fn a_sandbox_cannot_keep_rules_by_making_their_change_fail() {
    let site = Site::start();
    let Site { http, echo, .. } = &site;
    let Some(fx) = each_fixture().next() else { return };
    up(&fx, &[http]);
    // A secret needs this file written.
    fx.sh("mkdir -p /dev/staybox-certificates.new/in-the-way");
    let secret = format!("TOKEN@{}", site.https);
    site.staybox(&fx, ["update", "--allow", echo, "--secret", &secret]).refuses();
    assert_eq!(fx.staybox(["net", "--json"]).json()["allow"], json!([echo]));
}

#[tokio::test]
async fn rules_change_under_running_processes_and_never_change_back() {
    let site = Site::start();
    let Site { http, echo, .. } = &site;
    for fx in each_fixture() {
        let old = fx.builder().allow(http).open().await.unwrap();
        let stream =
            old.shell(format!("curl -sN {http}/stream; echo ended $?; {}", raw(echo, "new")));
        let mut stream = stream.spawn().await.unwrap();
        assert_eq!(stream.next().await.unwrap(), staybox::Event::Stdout("first\n".into()));

        let update = || fx.staybox(["update", "--allow", echo]);
        assert!(update().arg("--sudo").refuses().contains("--force"));
        update().succeeds();
        let rest = stream.output().await.unwrap().stdout_text().into_owned();
        assert!(rest.ends_with("\nnew\n") && !rest.contains("ended 0"), "{rest}");

        let fetch = format!("curl -f {http}/token");
        let output = old.shell(&fetch).output().await.unwrap();
        assert_eq!(output.blocked[0].allow.as_ref(), Some(http));
        old.close().await.unwrap();

        // The container's label still has the old rules.
        fx.staybox(["stop"]).succeeds();
        ["state", "data"]
            .into_iter()
            .for_each(|it| fs::remove_dir_all(fx.home().join(it)).unwrap());
        assert_eq!(blocked(&fx, &fetch), format!("{} no rule allows it", Site::NAME));
    }
}
