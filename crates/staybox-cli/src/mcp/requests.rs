//! Passes the client's messages on to rmcp, and a small stand-in for one that is too large. rmcp
//! would answer that with a bare "Invalid request", or not at all if its id comes last.

use std::fs::File;
use std::io::{self, Cursor, Read};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};

/// As rmcp's own limit, with the line break.
pub(super) const MAX_MIB: usize = 16;
/// The tool that a stand-in calls. No real one can have this name.
pub(super) const TOO_LARGE: &str = "(too large)";
pub(super) const BUFFER_BYTES: usize = 64 << 10;

/// All that is kept of a request that is too large.
#[derive(Deserialize)]
struct Envelope {
    id: Value,
    method: String,
    #[serde(default)]
    params: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    #[serde(default, rename = "_meta")]
    meta: serde_json::Map<String, Value>,
}

/// Returns at the end of the input.
pub(super) async fn forward(
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    loop {
        let (line, is_whole) = read_line(&mut input, MAX_MIB << 20).await?;
        if line.is_empty() {
            return Ok(());
        } else if is_whole {
            output.write_all(&line).await?;
        } else if let Some(request) = skim(line, &mut input).await? {
            output.write_all(stand_in(request).as_bytes()).await?;
        }
    }
}

/// Up to `limit` bytes of a line, and whether that is all of it.
async fn read_line(
    input: &mut (impl AsyncBufRead + Unpin),
    limit: usize,
) -> io::Result<(Vec<u8>, bool)> {
    let mut line = Vec::new();
    input.take(limit as u64).read_until(b'\n', &mut line).await?;
    let is_whole = line.len() < limit || line.ends_with(b"\n");
    Ok((line, is_whole))
}

/// Reads to the end of the line that begins with `start`, and holds no more of it than that.
async fn skim(
    start: Vec<u8>,
    input: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<Option<Envelope>> {
    let (mut sender, receiver) = tokio::net::unix::pipe::pipe()?;
    let line = Read::chain(Cursor::new(start), File::from(receiver.into_blocking_fd()?));
    let parser = tokio::task::spawn_blocking(|| serde_json::from_reader(io::BufReader::new(line)));
    loop {
        let (piece, is_last) = read_line(input, BUFFER_BYTES).await?;
        // The parser leaves early if this is no JSON.
        let _ = sender.write_all(&piece).await;
        if is_last {
            drop(sender);
            return Ok(parser.await?.ok());
        }
    }
}

fn stand_in(Envelope { id, method, params }: Envelope) -> String {
    let params = json!({"name": TOO_LARGE, "arguments": {"method": method}, "_meta": params.meta});
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}))
}
