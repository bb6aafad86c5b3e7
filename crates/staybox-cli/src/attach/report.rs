//! What is said about a command that is over.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use staybox::{Attempt, Exit, Output};

use crate::failure::Failure;

/// Lines for standard error, if the status alone would leave the user guessing.
pub(crate) fn explanation(exit: Exit) -> &'static str {
    if exit.timed_out {
        "error: the command timed out, and its processes were killed\n\
         hint: raise --timeout, or run it in the background with `staybox job start`\n"
    } else if exit.out_of_memory {
        "error: the sandbox ran out of memory, and the kernel killed a process\n\
         hint: raise the limit with --memory\n"
    } else {
        ""
    }
}

#[derive(Serialize)]
struct Collected<'a> {
    exit_code: i32,
    signal: Option<i32>,
    timed_out: bool,
    out_of_memory: bool,
    stdout: Cow<'a, str>,
    stderr: Cow<'a, str>,
    stdout_dropped: u64,
    stderr_dropped: u64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    blocked: &'a [Attempt],
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_base64: Option<String>,
}

pub(super) fn json(output: &Output) -> Result<Vec<u8>, Failure> {
    let exact = |bytes| str::from_utf8(bytes).is_err().then(|| BASE64_STANDARD.encode(bytes));
    let collected = Collected {
        exit_code: output.exit.code,
        signal: output.exit.signal,
        timed_out: output.exit.timed_out,
        out_of_memory: output.exit.out_of_memory,
        stdout: output.stdout_text(),
        stderr: output.stderr_text(),
        stdout_dropped: output.stdout_dropped,
        stderr_dropped: output.stderr_dropped,
        blocked: &output.blocked,
        stdout_base64: exact(&output.stdout),
        stderr_base64: exact(&output.stderr),
    };
    crate::output::to_json(&collected).map(String::into_bytes)
}
