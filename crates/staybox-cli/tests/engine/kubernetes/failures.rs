//! A pod that cannot run fails in the cluster's own words, and is not left behind.

use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_refused(fixture: &Fixture, flags: &[&str], reasons: &[&str]) {
    let said = fixture.staybox(["up"]).args(flags).refuses();
    for reason in reasons.iter().chain(&["hint: "]) {
        assert!(said.contains(reason), "no {reason:?} in: {said}");
    }
    eventually("no pod is left", || fixture.containers().is_empty());
}

#[test]
fn an_unschedulable_pod_fails_with_the_schedulers_reason() {
    let fixture = Fixture::new().with("kubernetes_node_selector", "pool=nowhere");
    assert_refused(&fixture, &["--ephemeral"], &["cannot be scheduled", "node affinity/selector"]);
}

#[test]
fn a_private_image_is_refused_without_its_pull_secret_and_runs_with_it() {
    let registry = std::env::var("STAYBOX_TEST_REGISTRY").unwrap();
    let login = std::env::var("STAYBOX_TEST_REGISTRY_LOGIN").unwrap();
    let fixture = Fixture::new().with("image", &format!("{registry}/private:busybox"));
    // With a copy on the node from an earlier run, only a fresh pull asks the registry.
    let said = fixture.staybox(["reset", "--pull"]).refuses();
    assert!(said.contains("401") && said.contains("kubernetes_pull_secrets"), "{said}");

    let (user, password) = login.split_once(':').unwrap();
    let secret = fixture.owner().to_owned();
    cluster::admin(["create", "secret", "docker-registry", &secret])
        .args(["--docker-server", &registry, "--docker-username", user])
        .args(["--docker-password", password])
        .succeeds();
    let fixture = fixture.with("kubernetes_pull_secrets", &secret);
    fixture.staybox(["reset", "--pull"]).succeeds();
    assert_eq!(fixture.sh("echo pulled"), "pulled");

    let fixture = Fixture::new().with("kubernetes_pull_secrets", &secret);
    let wrong_tag = format!("{registry}/private:absent");
    assert_refused(&fixture, &["--image", &wrong_tag], &["cannot pull", "not found"]);
}

#[test]
fn a_pod_that_is_not_admitted_fails_with_the_api_servers_reason() {
    let fixture = cluster::own_namespace();
    let namespace = fixture.owner();
    assert_refused(&fixture, &["--runtime", "absent"], &[r#"RuntimeClass "absent" not found"#]);

    cluster::create(&json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": { "name": "small", "namespace": namespace },
        "spec": { "hard": { "limits.memory": "1Gi" } },
    }));
    eventually("the quota is in force", || {
        let quota = cluster::admin(["get", "quota/small", "-ojson", "-n", namespace]).json();
        quota["status"]["used"].is_object()
    });
    assert_refused(&fixture, &["--memory", "2g"], &["exceeded quota: small"]);

    let restrict = "pod-security.kubernetes.io/enforce=restricted";
    cluster::admin(["label", "--overwrite", "namespace", namespace, restrict]).succeeds();
    assert_refused(&fixture, &["--memory", "512m"], &["violates PodSecurity", "`baseline`"]);
}

#[test]
fn a_namespace_without_the_role_is_named_with_the_fix() {
    let fixture = Fixture::new().with("kubernetes_namespace", "default");
    let said = fixture.staybox(["up"]).refuses();
    assert!(said.contains("is forbidden") && said.contains("role.yaml"), "{said}");
}

#[test]
fn what_needs_this_machine_is_refused_before_anything_is_made() {
    let fixture = Fixture::new();
    assert_refused(&fixture, &["--mount", ".:/data"], &["staybox cp"]);
    fixture.write("app/Dockerfile", "FROM scratch");
    assert!(fixture.here("app", "true").refuses().contains("staybox cp"));
    assert_refused(&fixture, &["--from", "app"], &["cannot build", "--image"]);
    assert_refused(&fixture, &["--image", "host"], &["`host` image"]);
    assert_refused(&fixture, &["--network", "backend"], &["`backend`"]);
    assert_eq!(fixture.workspaces(), [""; 0]);
}
