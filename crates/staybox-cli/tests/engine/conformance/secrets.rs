//! Secrets that only their hosts get.

use super::network::each_fixture;
use crate::support::*;

fn up(fx: &Fixture, site: &Site, more: &[&str]) {
    let (secret, other) = (format!("TOKEN@{}", site.https), Site::other(&site.https));
    let plain = format!("TOKEN@{}", site.http);
    site.staybox(fx, ["up", "--secret", &secret, "--secret", &plain, "--allow", &other])
        .args(more)
        .succeeds();
}

#[test]
fn the_real_value_goes_to_its_host_and_is_nowhere_else() {
    let site = Site::start();
    let Site { http, https, token, .. } = &site;
    for fx in each_fixture() {
        up(&fx, &site, &[]);
        // These callers do not have the value.
        let ask = |url: &str| {
            fx.sh(&format!(r#"curl -sS -H "Authorization: Bearer $TOKEN" {url}/token"#))
        };
        assert_eq!(ask(&format!("https://{https}")), "real");
        assert_eq!(ask(&format!("-k https://{}", Site::other(https))), "not real");
        assert_eq!(ask(&format!("http://{http}")), "not real", "it is never sent in the clear");
        let fronted = ask(&format!("-H 'Host: {}' https://{https}", Site::OTHER_NAME));
        assert!(fronted.starts_with("staybox blocked"), "{fronted}");

        let push = format!(
            "git init -q project && cd project && head -c 300000 /dev/urandom > ballast && git add . &&
            git -c user.name=test -c user.email=test@a.test commit -qm Start &&
            git push -q https://me:$TOKEN@{https}/project.git HEAD:refs/heads/$HOSTNAME &&
            git ls-remote https://{https}/project.git $HOSTNAME | grep -c $(git rev-parse HEAD)"
        );
        assert_eq!(fx.sh(&push), "1");
        let python = format!(
            "import os; from urllib.request import *
headers = {{'Authorization': 'Bearer ' + os.environ['TOKEN']}}
print(urlopen(Request('https://{https}/token', headers=headers)).read().decode())"
        );
        assert_eq!(fx.staybox(["run", "python", "-c", &python]).succeeds(), "real");

        let inside = "env; cat /proc/[0-9]*/{environ,cmdline} /dev/staybox*.pem; \
                      tar -c /.staybox/state /workspace /etc /tmp /root";
        let inside = site.staybox(&fx, ["run", "-c", inside]).outcome().stdout;
        assert!(
            inside.contains("TOKEN=staybox-secret-TOKEN-placeholder") && !inside.contains(token)
        );
        let found = fx.command("grep").args(["-rlF", "-D", "skip", token]).arg(fx.home()).outcome();
        assert_eq!((found.code, &*found.stdout), (1, ""));
        let mut reports = vec![fx.staybox(["net", "--json"]), fx.staybox(["status", "--json"])];
        if !fx.engine().is_embedded() {
            reports.extend(["inspect", "logs"].map(|verb| fx.docker([verb, &fx.container().id])));
        }
        assert!(reports.iter_mut().all(|report| !report.succeeds().contains(token)));
    }
}

#[test]
fn streams_uploads_and_websockets_pass() {
    let site = Site::start();
    let https = &site.https;
    let (host, port) = https.split_once(':').unwrap();
    for fx in each_fixture() {
        up(&fx, &site, &[]);
        // The server sends the last line only once the first has been read.
        let stream = format!(
            "curl -sSN https://{https}/stream | {{ read first; curl -sS https://{https}/release; echo $first; cat; }}"
        );
        assert_eq!(fx.sh(&stream), "first\nlast");
        let upload = format!(
            "head -c 20000000 /dev/urandom > large
            echo $(curl -sS --data-binary @large https://{https}/digest) large | sha256sum -c"
        );
        assert_eq!(fx.sh(&upload), "large: OK");
        let websocket = format!(
            r#"import os, socket, ssl
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
line = context.wrap_socket(socket.create_connection(("{host}", {port})), server_hostname="{host}").makefile("rw")
print("GET /socket HTTP/1.1\r\nHost: {https}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
      "Authorization: Bearer %s\r\n\r" % os.environ["TOKEN"], file=line, flush=True)
while line.readline().strip(): pass
print("both ways", file=line, flush=True)
print(line.readline())"#
        );
        assert_eq!(fx.staybox(["run", "python", "-c", &websocket]).succeeds(), "BOTH WAYS");
    }
}

#[test]
fn nodes_fetch_needs_no_setting() {
    let (site, Some(fx)) = (Site::start(), each_fixture().next()) else { return };
    up(&fx, &site, &["--image", "host"]);
    let script = "const headers = { authorization: `Bearer ${process.env.TOKEN}` };
        for (const url of process.argv.slice(1))
            console.log(await fetch(url, { headers }).then(it => it.text(), () => 'failed'))";
    let urls = [format!("https://{}", site.https), format!("http://{}", site.http)];
    let urls = urls.into_iter().chain([format!("http://{}", Site::other(&site.http))]);
    let mut node = fx.staybox(["run", "node", "--input-type=module", "-e", script]);
    assert_eq!(node.args(urls.map(|it| it + "/token")).succeeds(), "real\nnot real\nfailed");
}

#[test]
fn a_secret_that_cannot_be_sent_safely_is_not_sent() {
    let (site, Some(fx)) = (Site::start(), each_fixture().next()) else { return };
    let secret = format!("TOKEN@{}", site.https);
    let refusal = site.staybox(&fx, ["up", "--secret", &secret, "-e", "TOKEN"]).refuses();
    assert!(refusal.contains("TOKEN would enter the sandbox"), "{refusal}");

    let ask = format!("curl -s -u me:$TOKEN https://{}/token", site.https);
    let unset = fx.staybox(["run", "--secret", &secret, "-c", &ask]).outcome();
    assert!(
        unset.stderr.contains("TOKEN is not set here") && unset.stdout.contains("blocked"),
        "{unset:?}"
    );

    // This gateway was started on a host that does not trust the site.
    assert!(site.staybox(&fx, ["run", "-c", &ask]).succeeds().contains("cannot reach"));
    assert!(fx.staybox(["net"]).succeeds().contains("UnknownIssuer"));
    fx.staybox(["stop"]).succeeds();
    assert_eq!(site.staybox(&fx, ["run", "-c", &ask]).succeeds(), "real");
}
