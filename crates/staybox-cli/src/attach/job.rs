//! Joins this process's stdio to a job's. Leaving does not end the job.

use std::future::pending;
use std::io::IsTerminal;

use staybox::{Job, LogReader};
use tokio::io::AsyncReadExt;

use super::sink::Sink;
use super::terminal::Terminal;
use crate::failure::{Failure, SUCCESS};
use crate::output;
use crate::signals::{Termination, status_for};

/// Ctrl-], as in telnet.
const LEAVE_KEY: u8 = 0x1d;
const READ_SIZE: usize = 128 << 10;

/// Shows the last `lines` of its output, and what follows. Returns `None` when the job is over, or
/// else the status to leave with.
pub(crate) async fn run(job: &Job, lines: u64) -> Result<Option<u8>, Failure> {
    let input = job.input().await?;
    let log = job.logs().tail(lines).follow().open().await?;
    let is_raw = input.is_open && input.is_terminal && std::io::stdin().is_terminal();
    let mut termination = Termination::catch()?;
    if is_raw {
        output::note(format_args!("Ctrl-] leaves job {} running", job.id()));
    }
    let mut terminal = is_raw.then(|| Terminal::enter(true)).transpose()?;
    let resize = async {
        let Some(terminal) = &mut terminal else { return pending().await };
        // If the sandbox has gone, reading the log says so.
        terminal.follow(async |rows, columns| drop(job.resize(rows, columns).await)).await
    };
    tokio::select! {
        biased;
        signal = termination.next() => Ok(Some(status_for(signal))),
        signal = resize => Ok(Some(status_for(signal))),
        () = forward_input(job, is_raw), if input.is_open => Ok(Some(SUCCESS)),
        shown = show(log) => shown.map(|()| None),
    }
}

async fn show(mut log: LogReader) -> Result<(), Failure> {
    let mut stdout = Sink::stdout();
    while let Some(chunk) = log.next().await? {
        if chunk.dropped > 0 {
            output::note(format_args!("{} bytes of output were dropped", chunk.dropped));
        }
        stdout.write(chunk.bytes).await.map_err(Failure::writing)?;
    }
    Ok(())
}

/// Returns only at the key that leaves. The end of our input is not the end of the job's.
async fn forward_input(job: &Job, is_raw: bool) {
    let mut stdin = tokio::io::stdin();
    let mut bytes = Vec::with_capacity(READ_SIZE);
    while let Ok(1..) = stdin.read_buf(&mut bytes).await {
        let leaves_at = bytes.iter().position(|&key| is_raw && key == LEAVE_KEY);
        bytes.truncate(leaves_at.unwrap_or(bytes.len()));
        // The keys are still read if the job takes no more, or there would be no way to leave.
        if job.write_stdin(bytes.split_off(0)).await.is_err() && !is_raw {
            break;
        }
        if leaves_at.is_some() {
            return;
        }
    }
    pending().await
}
