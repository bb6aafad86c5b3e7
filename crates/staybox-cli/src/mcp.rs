//! The MCP server: one connection on standard input and output, to one sandbox.

mod admission;
mod deadline;
mod host;
mod inbox;
mod requests;
mod server;
mod text;
mod tools;
mod transcript;

use std::hash::{BuildHasher, RandomState};
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use staybox::Builder;
use tokio::io::{AsyncRead, AsyncWrite};

use self::host::Host;
use self::server::Server;
use crate::failure::{Failure, Outcome, SUCCESS};
use crate::output;
use crate::signals::{Termination, status_for};

/// It ends only a command that cannot become a job.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(180);
/// How long calls may go on once the client has closed its end.
const GRACE: Duration = Duration::from_secs(1);

/// Serves until the client leaves or a signal arrives, and then closes the sandbox.
pub(crate) async fn serve(builder: Builder) -> Outcome {
    let host = Arc::new(Host::new(builder.default_timeout(DEFAULT_TIMEOUT))?);
    let mut termination = Termination::catch()?;
    if std::io::stdin().is_terminal() {
        output::note("this is a server for an MCP client to start; Ctrl-C ends it");
    }

    // Input goes through a pipe of our own, since rmcp tells of its end only after a long wait.
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    let (input, feed) = tokio::io::duplex(requests::BUFFER_BYTES);
    let client_has_left = async {
        let _ = requests::forward(stdin, feed).await;
        tokio::time::sleep(GRACE).await;
    };
    let outcome = tokio::select! {
        outcome = converse(Server::new(host.clone()), input, stdout) => outcome,
        () = client_has_left => Ok(SUCCESS),
        signal = termination.next() => Ok(status_for(signal)),
    };
    host.close().await?;
    outcome
}

async fn converse(
    server: Server,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Outcome {
    match server.serve((input, output)).await {
        Ok(running) => match running.waiting().await {
            Ok(_) => Ok(SUCCESS),
            Err(error) => Err(Failure::new("the MCP server failed").caused_by(error)),
        },
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(SUCCESS),
        Err(error) => Err(Failure::new("the MCP handshake failed").caused_by(error)),
    }
}

/// A word that no other client of the sandbox will come up with.
fn unique_word() -> String {
    format!("{:012x}", RandomState::new().hash_one(()) >> 16)
}
