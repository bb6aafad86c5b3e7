//! The tools. Their doc comments, and those of their arguments, are what a model reads.

mod files;
mod jobs;
mod run;
mod sandbox;
mod snapshots;

use std::time::Duration;

use rmcp::handler::server::tool::Extension;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{ContentBlock, IntoContents};
use rmcp::{tool, tool_router};

use super::deadline::Deadline;
use super::host::Host;

#[tool_router(router = tools, vis = "pub(super)")]
impl Host {
    /// Run a bash script in the sandbox, and get its output (stdout and stderr together) and exit
    /// status. The working directory, exported variables, functions and aliases carry over to the
    /// next call; the first starts in the workspace. There is no stdin and no terminal, so use
    /// non-interactive flags such as -y, or set `stdin` or `terminal`. For a server, set
    /// `background`. A script that is still running after 50 s goes on as a job. Output over
    /// 29,000 bytes is cut in the middle, and saved to a file that the result names.
    #[tool(
        title = "Run a command",
        annotations(read_only_hint = false, destructive_hint = true, open_world_hint = true)
    )]
    async fn run(
        &self,
        Parameters(args): Parameters<run::Run>,
        Extension(deadline): Extension<Deadline>,
    ) -> Answer {
        run::run(self, &deadline, args).await
    }

    /// Read a text file in the sandbox, as numbered lines; the numbers are not part of the file.
    /// A long file comes in pages, and the result says where to go on. A PNG, JPEG, GIF or WebP
    /// file comes as an image, and a directory as a list.
    #[tool(title = "Read a file", annotations(read_only_hint = true, open_world_hint = false))]
    async fn read_file(&self, Parameters(args): Parameters<files::Read>) -> Answer<ContentBlock> {
        files::read(self, args).await
    }

    /// Create a text file in the sandbox, or replace all of one. Missing directories are made.
    /// To change part of a file, use edit_file.
    #[tool(
        title = "Write a file",
        annotations(destructive_hint = true, idempotent_hint = true, open_world_hint = false)
    )]
    async fn write_file(&self, Parameters(args): Parameters<files::Write>) -> Answer {
        files::write(self, args).await
    }

    /// Replace one piece of text in a file in the sandbox. `old_string` must occur exactly once,
    /// white space included, unless `replace_all` is set; otherwise nothing changes, and the error
    /// says why. The rest of the file, and its kind of line endings, stay as they are.
    #[tool(title = "Edit a file", annotations(destructive_hint = true, open_world_hint = false))]
    async fn edit_file(&self, Parameters(args): Parameters<files::Edit>) -> Answer {
        files::edit(self, args).await
    }

    /// Get a background job's output, and whether it is still running. Pass the `offset` from the
    /// last result to get only what is new, and wait for the job's end, a text or a port rather
    /// than poll. `status` lists the jobs.
    #[tool(
        title = "Read a job's output",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn job_output(
        &self,
        Parameters(args): Parameters<jobs::Output>,
        Extension(deadline): Extension<Deadline>,
    ) -> Answer {
        jobs::output(self, &deadline, args).await
    }

    /// Send a line of input to a job that was started with `stdin` or `terminal`: an answer to a
    /// prompt, or a command for a debugger or a REPL. With `wait_for_text`, such as the next
    /// prompt, the result is what the job wrote in answer.
    #[tool(
        title = "Send input to a job",
        annotations(destructive_hint = true, open_world_hint = true)
    )]
    async fn job_send(
        &self,
        Parameters(args): Parameters<jobs::Input>,
        Extension(deadline): Extension<Deadline>,
    ) -> Answer {
        jobs::send(self, &deadline, args).await
    }

    /// End a background job, and every process that it started. Its output can still be read.
    #[tool(
        title = "Kill a job",
        annotations(destructive_hint = true, idempotent_hint = true, open_world_hint = false)
    )]
    async fn job_kill(&self, Parameters(args): Parameters<jobs::Kill>) -> Answer {
        jobs::kill(self, args).await
    }

    /// Get an address at which the user's machine reaches a server in the sandbox, for the user's
    /// browser, say. The server may listen on 127.0.0.1, and may start later. Commands in the
    /// sandbox do not need this: they use the port itself.
    #[tool(
        title = "Expose a port",
        annotations(destructive_hint = false, idempotent_hint = true, open_world_hint = false)
    )]
    async fn expose_port(&self, Parameters(args): Parameters<sandbox::Expose>) -> Answer {
        sandbox::expose(self, args).await
    }

    /// Describe the sandbox: its image, network, mounts, limits, exposed ports and snapshots, and its
    /// background jobs with their ids, including those from earlier conversations.
    #[tool(title = "Show the sandbox", annotations(read_only_hint = true, open_world_hint = false))]
    async fn status(&self, _: Parameters<sandbox::Nothing>) -> Answer {
        sandbox::status(self).await
    }

    /// Replace the container with a fresh one, when its system is beyond repair. /workspace and
    /// mounted folders are kept. Installed packages, all other files, jobs and shell state are
    /// lost. It is refused while a command is running.
    #[tool(
        title = "Reset the sandbox",
        annotations(destructive_hint = true, open_world_hint = false)
    )]
    async fn reset(&self, _: Parameters<sandbox::Nothing>) -> Answer {
        sandbox::reset(self).await
    }

    /// Save all files of the sandbox, installed packages included, before a risky step. Mounted
    /// folders are not saved. Your last 10 snapshots are kept.
    #[tool(
        title = "Save a snapshot",
        annotations(destructive_hint = false, open_world_hint = false)
    )]
    async fn snapshot(&self, Parameters(args): Parameters<snapshots::Save>) -> Answer {
        snapshots::save(self, args).await
    }

    /// Put all files back as they were in a snapshot. Every process and job ends. The files that
    /// this replaces are saved as `before-restore`. It is refused while a command is running.
    #[tool(
        title = "Restore a snapshot",
        annotations(destructive_hint = true, open_world_hint = false)
    )]
    async fn restore(&self, Parameters(args): Parameters<snapshots::Restore>) -> Answer {
        snapshots::restore(self, args).await
    }

    /// List the paths that were added (A), changed (M) or deleted (D) since a snapshot.
    #[tool(
        title = "Compare with a snapshot",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn diff(&self, Parameters(args): Parameters<snapshots::Diff>) -> Answer {
        snapshots::diff(self, args).await
    }
}

type Answer<T = String> = Result<T, Refusal>;

/// Why a call failed. It goes to the model as a result, so that the model can put things right.
struct Refusal(String);

impl From<staybox::Error> for Refusal {
    fn from(error: staybox::Error) -> Self {
        Self(format!("{error:#}"))
    }
}

impl IntoContents for Refusal {
    fn into_contents(self) -> Vec<ContentBlock> {
        vec![ContentBlock::text(self.0)]
    }
}

/// An argument that is a number of seconds.
fn seconds(name: &str, value: f64) -> Answer<Duration> {
    Duration::try_from_secs_f64(value)
        .map_err(|_| Refusal(format!("`{name}` is a number of seconds, and cannot be {value:?}.")))
}
