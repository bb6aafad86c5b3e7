//! What a sandbox is made of in the cluster.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn settings_reach_the_pod_and_its_claim() {
    let fixture = Fixture::new();
    let class = fixture.owner().to_owned();
    cluster::create(&json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
        "metadata": { "name": class }, "handler": "runc",
    }));
    let fixture = fixture
        .with("runtime", &class)
        .with("cpus", "1.5")
        .with("memory", "512m")
        .with("pids", "64")
        .with("kubernetes_cpu_request", "20m")
        .with("kubernetes_memory_request", "32m")
        .with("kubernetes_node_selector", "kubernetes.io/hostname=node")
        .with("kubernetes_tolerations", "pool=agents:NoSchedule,spot")
        .with("kubernetes_storage_class", "local")
        .with("kubernetes_storage_size", "2g");

    let up = fixture.staybox(["up"]).outcome();
    assert!(up.code == 0 && up.stderr.contains("pids limit is not applied"), "{up:#?}");

    let name = fixture.container().name;
    let pod = &fixture.inspect(&name)["spec"];
    let resources = json!({
        "limits": { "cpu": "1500m", "memory": "512Mi" },
        "requests": { "cpu": "20m", "memory": "32Mi" },
    });
    assert_eq!(pod["containers"][0]["resources"], resources);
    assert_eq!(pod["runtimeClassName"], class);
    assert_eq!(pod["nodeSelector"]["kubernetes.io/hostname"], "node");
    assert!(pod["nodeSelector"]["kubernetes.io/arch"].is_string());
    let tolerations = [
        json!({ "key": "pool", "operator": "Equal", "value": "agents", "effect": "NoSchedule" }),
        json!({ "key": "spot", "operator": "Exists" }),
    ];
    assert_eq!(pod["tolerations"].as_array().unwrap()[..2], tolerations);
    let claim = &fixture.kubectl(["get", "pvc", &name, "-ojson"]).json()["spec"];
    assert_eq!(claim["storageClassName"], "local");
    assert_eq!(claim["resources"]["requests"]["storage"], "2Gi");
}

#[test]
fn a_pod_has_no_token_and_few_privileges_and_starts_without_a_warning() {
    let fixture = Fixture::new();
    let script =
        "ls /var/run/secrets 2>/dev/null; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/$$/status";
    let run = fixture.staybox(["run", "-c", script]).outcome();
    assert_eq!(run.stdout, "CapBnd:\t00000000000000fb\nNoNewPrivs:\t1\nSeccomp:\t2\n");
    assert_eq!(run.stderr, "");
    assert_eq!(fixture.inspect(&fixture.container().name)["spec"]["enableServiceLinks"], false);
}

#[test]
fn the_images_home_applies_to_its_user() {
    let fixture = Fixture::new().with("image", "localhost/staybox-test:home");
    assert_eq!(fixture.sh("echo $(id -u):$(id -g) $HOME"), "65534:65534 /tmp");
}

#[test]
fn no_network_is_one_deny_all_policy_that_comes_before_the_pod() {
    let fixture = cluster::own_namespace();
    fixture.staybox(["up", "--task", "open"]).succeeds();
    let policies = || cluster::admin(["get", "netpol", "-ojson", "-n", fixture.owner()]).json();
    assert_eq!(policies()["items"], json!([]));

    let closed = ["a", "b"].map(|task| {
        let up = fixture.staybox(["up", "--network", "none", "--task", task]).outcome();
        assert!(up.stderr.contains("only if this cluster enforces policies"), "{up:#?}");
        up.stdout.trim().to_owned()
    });

    let policies = policies();
    let [policy] = &policies["items"].as_array().unwrap()[..] else { panic!("{policies}") };
    let deny_all = json!({
        "podSelector": { "matchLabels": { "staybox.network": "none" } },
        "policyTypes": ["Ingress", "Egress"],
    });
    assert_eq!(policy["spec"], deny_all);
    let selected = ["get", "pods", "-lstaybox.network=none", "-ojsonpath={..metadata.name}"];
    assert_eq!(fixture.kubectl(selected).succeeds(), closed.join(" "));

    let calls = cluster::calls(fixture.owner());
    let created = calls.iter().filter(|it| it["verb"] == "create");
    let created: Vec<_> = created.map(|it| it["objectRef"]["resource"].as_str().unwrap()).collect();
    let in_order = created.into_iter().filter(|it| ["pods", "networkpolicies"].contains(it));
    assert_eq!(in_order.collect::<Vec<_>>(), ["pods", "networkpolicies", "pods", "pods"]);
}

#[test]
fn a_new_guest_clears_away_the_old_ones_that_no_pod_needs() {
    let fixture = cluster::own_namespace().with("image", image::BUSYBOX);
    let metadata = |name: &str, guest: &str| -> Value {
        json!({ "name": name, "namespace": fixture.owner(), "labels": { "staybox.guest": guest } })
    };
    for guest in ["needed", "unused"] {
        let metadata = metadata(&format!("staybox-guest-{guest}-a"), guest);
        cluster::create(&json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata }));
    }
    cluster::create(&json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": metadata("waiting", "needed"),
        "spec": { "schedulerName": "none", "containers": [{ "name": "a", "image": "a" }] },
    }));

    fixture.staybox(["up"]).succeeds();

    let names = fixture.kubectl(["get", "configmaps", "-lstaybox.guest", "-oname"]).succeeds();
    assert!(names.contains("-needed-") && !names.contains("-unused-"), "{names}");
}
