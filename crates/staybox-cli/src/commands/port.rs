//! `staybox port`.

use crate::failure::Outcome;
use crate::options::SandboxOptions;
use crate::output;
use crate::signals::{Termination, status_for};

const EXAMPLES: &str = "\
Examples:
  staybox port 8000                    127.0.0.1:8000 leads to the sandbox's port 8000
  staybox port 3000:80                 127.0.0.1:3000 leads to its port 80
  staybox port 0:8000                  Any free port; the first line says which";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The sandbox's port, after the host's if they differ; a LOCAL of 0 picks a free one
    #[arg(value_name = "[LOCAL:]PORT", value_parser = parse_ports)]
    ports: (u16, u16),
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub(super) async fn run(args: Args) -> Outcome {
    let (local, port) = args.ports;
    let sandbox = args.sandbox.builder_to_use().open().await?;
    let forwarded = async {
        let mut termination = Termination::catch()?;
        let forwarder = sandbox.forward(local, port).await?;
        output::line(forwarder.local_addr())?;
        output::say(format_args!("forwarding to port {port} of the sandbox, until Ctrl-C"));
        Outcome::Ok(status_for(termination.next().await))
    };
    let outcome = forwarded.await;
    let closed = sandbox.close().await;
    outcome.and_then(|status| Ok(closed.map(|()| status)?))
}

fn parse_ports(text: &str) -> Result<(u16, u16), &'static str> {
    let (local, port) = text.split_once(':').unwrap_or((text, text));
    match (local.parse(), port.parse()) {
        _ if port.contains(':') => Err("it listens on 127.0.0.1 only, so give just the ports"),
        (Ok(local), Ok(port @ 1..)) => Ok((local, port)),
        _ => Err("a port is a number from 1 to 65535; LOCAL may also be 0"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_one_number_or_two() {
        assert_eq!(parse_ports("80"), Ok((80, 80)));
        assert_eq!(parse_ports("0:65535"), Ok((0, 65535)));
        for bad in ["", "0", "80:0", ":80", "80:", "65536", "http", "0.0.0.0:80:80"] {
            assert!(parse_ports(bad).is_err(), "{bad}");
        }
    }
}
