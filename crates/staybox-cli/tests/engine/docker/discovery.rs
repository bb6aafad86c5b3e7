//! Every way that the `docker` command has of reaching an engine leads to the same sandbox.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, UnixStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::support::*;

/// Listens on a port of its own, and relays to the engine under test. Returns the URL.
fn relay(runtime: &Runtime, tls: Option<TlsAcceptor>) -> String {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    runtime.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let tls = tls.clone();
            tokio::spawn(async move {
                let mut engine = UnixStream::connect(engine_socket()).await?;
                match tls {
                    Some(tls) => {
                        copy_bidirectional(&mut tls.accept(client).await?, &mut engine).await
                    }
                    None => copy_bidirectional(&mut client, &mut engine).await,
                }
            });
        }
    });
    url
}

/// Writes `ca.pem`, `cert.pem` and `key.pem` into the home, for server and client alike.
#[allow(deprecated)] // Every way of choosing ring is.
fn certify(fixture: &Fixture) -> TlsAcceptor {
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    for rest in [
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=peer -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        fixture.command("openssl").args(request.split(' ')).args(rest.split(' ')).succeeds();
    }
    let certificate = |name| CertificateDer::from_pem_file(fixture.home().join(name)).unwrap();
    let key = PrivateKeyDer::from_pem_file(fixture.home().join("key.pem")).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ca.pem")).unwrap();
    let config = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
        .with_single_cert(vec![certificate("cert.pem")], key);
    Arc::new(config.unwrap()).into()
}

/// A command that is left to find the engine for itself.
fn finding(fixture: &Fixture, args: &[&str]) -> Command {
    let mut command = fixture.staybox(args);
    command.env_remove("STAYBOX_ENGINE");
    command
}

/// It must run a command with this much input in the default task's sandbox.
#[track_caller]
fn relays_input(command: &mut Command) {
    let input = "a line\n".repeat(100_000);
    let outcome = command.outcome_given(&*input);
    assert_eq!((outcome.code, &*outcome.stderr), (0, ""));
    assert!(outcome.stdout == input, "{} bytes came back", outcome.stdout.len());
}

#[test]
fn tcp_reaches_the_sandbox_over_the_bridge() {
    let (fixture, runtime) = (Fixture::new(), Runtime::new().unwrap());
    let url = relay(&runtime, None);
    relays_input(finding(&fixture, &["run", "-c", "tee kept"]).env("DOCKER_HOST", &url));
    assert_eq!(fixture.sh("wc -l < kept"), "100000");
    let status = finding(&fixture, &["status", "--json"]).env("DOCKER_HOST", &url).json();
    assert_eq!(status["transport"], "bridge");

    let mut on_host = finding(&fixture, &["up", "--task=other", "--image=host"]);
    let error = on_host.env("DOCKER_HOST", &url).refuses();
    assert!(error.contains("name an ordinary image"), "{error}");
}

#[test]
fn tls_is_set_up_by_variables_or_by_a_context_and_checks_the_engine() {
    let (fixture, runtime) = (Fixture::new(), Runtime::new().unwrap());
    let url = relay(&runtime, Some(certify(&fixture)));
    let by_variables = |args| {
        let mut command = finding(&fixture, args);
        command.env("DOCKER_HOST", &url).env("DOCKER_TLS_VERIFY", "1");
        command.env("DOCKER_CERT_PATH", fixture.home());
        command
    };
    relays_input(&mut by_variables(&["run", "cat"]));

    let endpoint = format!("--docker=host={url},ca=ca.pem,cert=cert.pem,key=key.pem");
    fixture.command("docker").args(["context", "create", "far", &endpoint]).succeeds();
    fixture.command("docker").args(["context", "use", "far"]).succeeds();
    assert_eq!(finding(&fixture, &["status", "--json"]).json()["id"], fixture.container().id);

    // The engine's certificate is not from this new authority.
    certify(&fixture);
    let error = by_variables(&["ls"]).refuses();
    assert!(error.contains("invalid peer certificate"), "{error}");
}

#[test]
fn ssh_runs_the_docker_command_on_the_far_side() {
    let fixture = Fixture::new();
    let ssh = r#"echo "$@" > ssh-arguments
        while [ "$1" != -- ]; do shift; done
        shift 2
        exec sh -c "$*""#;
    let url = format!("ssh://me@far.invalid:2222{}", engine_socket());
    let path = fixture.path_with_script("ssh", ssh);
    relays_input(finding(&fixture, &["run", "cat"]).env("DOCKER_HOST", url).env("PATH", path));
    let arguments = fs::read_to_string(fixture.home().join("ssh-arguments")).unwrap();
    assert!(arguments.contains("-l me -p 2222 -- far.invalid docker "), "{arguments}");
    assert!(fixture.container().is_running());
}

#[test]
fn staybox_works_inside_a_container_that_has_the_engines_socket() {
    let fixture = Fixture::new();
    let script = format!(
        "export STAYBOX_OWNER={} STAYBOX_TASK=inner STAYBOX_IMAGE={}
         /staybox run -n -c 'echo nested > note' && /staybox status --json",
        fixture.owner(),
        image::BUSYBOX
    );
    let status = fixture
        .staybox(["run", "--image=host", "-c", &script])
        .arg(format!("--mount={}:/var/run/docker.sock", engine_socket()))
        .arg(format!("--mount={}:/staybox:ro", binary().display()))
        .json();
    assert_eq!(status["transport"], "bridge");
    let mut from_outside = fixture.staybox(["run", "--task=inner", "cat", "note"]);
    assert_eq!(from_outside.succeeds(), "nested");
}
