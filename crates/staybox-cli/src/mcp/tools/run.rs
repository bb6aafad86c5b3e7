//! `run`

use std::time::Instant;

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use staybox::Event;

use super::{Answer, Host, Refusal, jobs, seconds};
use crate::mcp::text::ending;
use crate::mcp::transcript::Transcript;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    /// The script.
    command: String,
    /// Seconds after which it is killed, with all that it started. The default is 180, unless the
    /// operator has set another; a background job has none.
    timeout: Option<f64>,
    /// The name of a separate shell state to use. Unlike the default one, a named session is
    /// there in later conversations too.
    session: Option<String>,
    /// Start it as a job, and return its id at once. It runs on after this conversation.
    background: Option<bool>,
}

pub(super) async fn run(host: &Host, args: Run) -> Answer {
    let timeout = args.timeout.map(|value| seconds("timeout", value)).transpose()?;
    if timeout.is_some_and(|timeout| timeout.is_zero()) {
        return Err(Refusal(
            "`timeout` must be more than 0. For no limit, set `background`.".into(),
        ));
    }
    let sandbox = host.sandbox().await?;
    // Some models fill in every optional argument.
    let session = args.session.filter(|name| !name.is_empty());
    let mut command = sandbox.shell(args.command).session(session.unwrap_or(host.session.clone()));
    if args.background == Some(true) {
        return jobs::start(command.timeout(timeout)).await;
    }
    if timeout.is_some() {
        command = command.timeout(timeout);
    }

    let mut child = command.merge_stderr().spawn().await?;
    let began = Instant::now();
    let mut transcript = Transcript::new(&sandbox);
    let end = loop {
        match child.next().await {
            Ok(Event::Stdout(bytes) | Event::Stderr(bytes)) => transcript.add(&bytes).await,
            Ok(Event::Exit(exit)) => break Ok(exit),
            Err(error) => break Err(error),
        }
    };
    let took = began.elapsed().as_secs_f64();
    let output = transcript.finish().await;
    match end {
        Ok(exit) if exit.timed_out => Err(Refusal(format!(
            "{output}[Timed out after {took:.0} s, and was killed. Give it a longer `timeout`, or \
             set `background`.]"
        ))),
        Ok(exit) => Ok(format!("{output}[{}]", ending(exit))),
        Err(error) => Err(Refusal(format!("{output}{error:#}"))),
    }
}
