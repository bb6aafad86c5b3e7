//! An engine or a cluster whose certificate is the very authority that its clients are given.

use std::process::Command;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::*;

const REACHED: &str = "the handshake is over";

/// Writes `ca.pem` and its key into the home.
fn certify(fx: &Fixture, address: &str) {
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=ca \
        -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE -addext";
    let name = format!("subjectAltName=IP:{address}");
    fx.command("openssl").args(request.split(' ')).arg(name).succeeds();
}

/// Shows the home's certificate, and refuses every request with [`REACHED`]. Returns its address.
#[allow(deprecated)] // Every way of choosing ring is.
fn serve(fx: &Fixture, runtime: &Runtime) -> String {
    let certificate = CertificateDer::from_pem_file(fx.home().join("ca.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(fx.home().join("ca.key")).unwrap();
    let config = ServerConfig::builder().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(vec![certificate], key).unwrap()));
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let accepted = tls.accept(client);
            tokio::spawn(async move {
                let (mut client, mut head) = (BufReader::new(accepted.await?), String::new());
                while client.read_line(&mut head).await? > 2 {}
                let head = "connection: close\r\ndate: Wed, 01 Jan 2025 00:00:00 GMT";
                let reply = format!("HTTP/1.1 400 Bad\r\n{head}\r\n\r\n{REACHED}");
                client.write_all(reply.as_bytes()).await?;
                client.shutdown().await
            });
        }
    });
    address
}

/// `staybox ls`, as a client of Docker and of Kubernetes that trusts the home's `ca.pem`.
fn clients(fx: &Fixture, address: &str) -> [Command; 2] {
    let kubeconfig = format!(
        "current-context: it
clusters: [{{name: it, cluster: {{server: 'https://{address}', certificate-authority: ca.pem}}}}]
users: [{{name: it, user: {{}}}}]
contexts: [{{name: it, context: {{cluster: it, user: it}}}}]"
    );
    std::fs::write(fx.home().join("kubeconfig"), kubeconfig).unwrap();
    [format!("https://{address}"), "kubernetes".to_owned()].map(|engine| {
        let mut ls = fx.staybox(["ls", "--engine", &engine]);
        ls.env("KUBECONFIG", fx.home().join("kubeconfig")).env("DOCKER_CERT_PATH", fx.home());
        ls
    })
}

#[test]
fn it_is_trusted_if_it_is_that_very_certificate_and_names_the_server() {
    let (fx, runtime) = (Fixture::offline(), Runtime::new().unwrap());
    let expect = |address: &str, words: &str| {
        for mut client in clients(&fx, address) {
            let error = client.refuses();
            assert!(error.contains(words), "{error}");
        }
    };
    certify(&fx, "127.0.0.1");
    let address = serve(&fx, &runtime);
    expect(&address, REACHED);

    certify(&fx, "127.0.0.2");
    expect(&address, "invalid peer certificate");
    expect(&serve(&fx, &runtime), "not valid for name");
}
