use std::fs;

use super::*;

fn found(choice: Option<&str>, variables: &[(&str, &str)]) -> Result<Endpoint> {
    discover(choice, &|name| {
        variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into())
    })
    .map(|(endpoint, _)| endpoint)
}

fn add_context(config: &Path, name: &str, url: &str) -> String {
    let id = hex::encode(Sha256::digest(name));
    let directory = config.join("contexts/meta").join(&id);
    fs::create_dir_all(&directory).unwrap();
    let meta = serde_json::json!({ "Name": name, "Endpoints": { "docker": { "Host": url } } });
    fs::write(directory.join("meta.json"), meta.to_string()).unwrap();
    id
}

#[test]
fn the_setting_beats_the_host_beats_the_context_beats_the_current_context() {
    let config = tempfile::tempdir().unwrap();
    add_context(config.path(), "current", "tcp://current:1");
    add_context(config.path(), "named", "tcp://named:1");
    fs::write(config.path().join("config.json"), "\u{feff}{\"currentContext\": \"current\"}")
        .unwrap();
    let all = [
        ("DOCKER_CONFIG", config.path().to_str().unwrap()),
        ("DOCKER_CONTEXT", "named"),
        ("DOCKER_HOST", "tcp://host:1"),
    ];
    let address = |choice, variables| found(choice, variables).unwrap().address();
    assert_eq!(address(Some("tcp://setting:1"), &all), "tcp://setting:1");
    assert_eq!(address(None, &all), "tcp://host:1");
    assert_eq!(address(Some("docker"), &all[..2]), "tcp://named:1");
    assert_eq!(address(None, &all[..1]), "tcp://current:1");
    assert_eq!(address(None, &[all[0], ("DOCKER_HOST", "")]), "tcp://current:1");
}

#[test]
fn a_context_brings_its_own_certificates() {
    let config = tempfile::tempdir().unwrap();
    let id = add_context(config.path(), "far", "tcp://far");
    let certificates = config.path().join("contexts/tls").join(id).join("docker");
    fs::create_dir_all(&certificates).unwrap();
    let variables = [("DOCKER_CONFIG", config.path().to_str().unwrap()), ("DOCKER_CONTEXT", "far")];
    let expected =
        Endpoint::Tcp { host: "far".into(), port: 2376, certificates: Some(certificates) };
    assert_eq!(found(None, &variables).unwrap(), expected);
}

#[test]
fn a_missing_context_or_a_damaged_config_is_never_taken_for_the_default_engine() {
    let config = tempfile::tempdir().unwrap();
    let directory = ("DOCKER_CONFIG", config.path().to_str().unwrap());
    let error = found(None, &[directory, ("DOCKER_CONTEXT", "gone")]).unwrap_err();
    assert!(error.to_string().contains("\"gone\""), "{error}");
    fs::write(config.path().join("config.json"), "{\"currentContext\": ").unwrap();
    assert!(found(None, &[directory]).unwrap_err().to_string().contains("config.json"));
}

#[test]
fn urls_are_read_as_the_docker_command_reads_them() {
    for (url, address) in [
        ("/no/such.sock", "unix:///no/such.sock"),
        ("unix:///no/such.sock", "unix:///no/such.sock"),
        ("tcp://box", "tcp://box:2375"),
        ("box:1234", "tcp://box:1234"),
        ("tcp://:1234", "tcp://localhost:1234"),
        ("tcp://[::1]:1234/", "tcp://[::1]:1234"),
        ("https://box", "tcp://box:2376"),
        ("ssh://me@box:22/run/docker.sock", "ssh://me@box:22/run/docker.sock"),
    ] {
        assert_eq!(found(Some(url), &[]).unwrap().address(), address);
    }
    for url in ["dokcer", "npipe:////./pipe/x", "tcp://box:99999", "ssh://me:hunter2@box"] {
        let error = found(Some(url), &[]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{url}");
        assert!(!format!("{error:#}").contains("hunter2"));
    }
}

#[test]
fn the_first_socket_that_exists_is_taken_under_its_real_name() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().canonicalize().unwrap();
    let [missing, link, real, later] = ["a", "b", "c", "d"].map(|name| root.join(name));
    fs::write(&real, "").unwrap();
    fs::write(&later, "").unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    assert_eq!(first_usable([missing.clone(), link, later].into_iter()), Endpoint::Unix(real));
    assert_eq!(first_usable([missing.clone()].into_iter()), Endpoint::Unix(missing));
}
