//! Pulls from the rig's real registry, which wants a password.

use std::fs;

use crate::support::*;

struct Published {
    fixture: Fixture,
    registry: String,
    image: String,
    password: String,
}

impl Published {
    /// An image that only the registry has, and a home that is logged in to it.
    fn new() -> Self {
        let variable = |name| std::env::var(name).expect("this test needs scripts/rigs/docker");
        let (registry, login) =
            (variable("STAYBOX_TEST_REGISTRY"), variable("STAYBOX_TEST_REGISTRY_LOGIN"));
        let (user, password) = login.split_once(':').unwrap();
        let fixture = Fixture::new();
        let image = format!("{registry}/{}:1", fixture.owner());
        let mut log_in =
            fixture.docker(["login", "--username", user, "--password-stdin", &registry]);
        assert_eq!(log_in.outcome_given(password).code, 0);
        // A layer of its own, so that there is something to download.
        let script = "cp /bin/busybox echo && head -c 2000000 /dev/urandom > noise && tar -cf layer.tar echo noise";
        fixture.command("sh").args(["-c", script]).succeeds();
        fixture.docker(["import", "layer.tar", &image]).succeeds();
        fixture.docker(["push", &image]).succeeds();
        fixture.docker(["rmi", &image]).succeeds();
        Self { fixture: fixture.with("image", &image), registry, image, password: password.into() }
    }

    fn configure_docker(&self, config: serde_json::Value) {
        fs::write(self.fixture.home().join(".docker/config.json"), config.to_string()).unwrap();
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        self.fixture.staybox(["rm", "--all", "--purge", "--force"]).outcome();
        self.fixture.docker(["rmi", &self.image]).outcome();
    }
}

#[test]
fn dockers_login_is_used_and_a_wrong_tag_gives_the_registrys_reason() {
    let published = Published::new();
    let fixture = &published.fixture;
    let error = fixture.staybox(["up", "--image", &format!("{}-typo", published.image)]).refuses();
    assert!(error.contains("manifest unknown") && error.contains("--image host"), "{error}");
    assert_eq!(fixture.containers(), []);

    assert_eq!(fixture.staybox(["run", "/echo", "pulled"]).succeeds(), "pulled");
}

#[test]
fn a_credential_store_beats_a_stale_login() {
    let published = Published::new();
    let Published { fixture, registry, password, .. } = &published;
    let stale = serde_json::json!({ registry: { "auth": "dGVzdDp3cm9uZw==" } });
    published.configure_docker(serde_json::json!({ "auths": stale }));
    let error = fixture.staybox(["up"]).refuses();
    assert!(error.contains("docker login"), "{error}");

    published.configure_docker(serde_json::json!({ "auths": stale, "credsStore": "vault" }));
    let helper = format!(
        r#"[ "$(cat)" = {registry} ] && echo '{{"Username": "test", "Secret": "{password}"}}'"#
    );
    let path = fixture.path_with_script("docker-credential-vault", &helper);
    assert_eq!(fixture.staybox(["run", "/echo", "pulled"]).env("PATH", path).succeeds(), "pulled");
}

#[test]
fn docker_auth_config_beats_a_stale_login_and_is_never_shown() {
    let published = Published::new();
    let Published { fixture, registry, .. } = &published;
    let login = fs::read_to_string(fixture.home().join(".docker/config.json")).unwrap();
    let stale = serde_json::json!({ registry: { "auth": "dGVzdDp3cm9uZw==" } });
    published.configure_docker(serde_json::json!({ "auths": stale }));

    let misshapen = serde_json::json!({ "auths": { registry: "hunter2" } }).to_string();
    let error = fixture.staybox(["up"]).env("DOCKER_AUTH_CONFIG", misshapen).refuses();
    assert!(error.contains("DOCKER_AUTH_CONFIG") && !error.contains("hunter2"), "{error}");

    let mut run = fixture.staybox(["run", "/echo", "pulled"]);
    assert_eq!(run.env("DOCKER_AUTH_CONFIG", login).succeeds(), "pulled");
}

#[test]
fn an_mcp_client_hears_how_a_pull_is_going() {
    let published = Published::new();
    let mut mcp = Mcp::connect(&mut published.fixture.staybox(["mcp"]));
    let id = mcp.begin("read_file", serde_json::json!({"path": "/"}));
    assert!(mcp.result(id).unwrap().contains("\nnoise\n"));

    let reports: Vec<_> = mcp.notifications.iter().map(|message| &message["params"]).collect();
    let pulling = format!("pulling {}", published.image);
    assert!(
        reports.iter().any(|it| it["message"].as_str().is_some_and(|it| it.starts_with(&pulling)))
    );
    assert!(reports.iter().all(|report| report["progressToken"] == id));
    assert!(reports.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));
}
