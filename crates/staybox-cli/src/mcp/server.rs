//! What goes with every call: its turn and deadline, cancellation, progress and notices.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rmcp::handler::server::tool::{ToolCallContext, ToolRouter};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use staybox::Notice;
use tokio::time::{sleep, timeout};

use super::admission::Admission;
use super::deadline::{Deadline, OVERDUE};
use super::host::Host;
use super::{requests, text};

const INSTRUCTIONS: &str = "\
These tools work in a Linux container that is kept for this task. Files, installed packages and \
background jobs stay between calls and between conversations, so call `status` to see what is \
already running. Keep work in /workspace: it is the one place that outlasts the container.";

/// The least time between two progress notifications, and the most. Some clients wait on for as
/// long as they hear any.
const PROGRESS_PAUSE: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) struct Server {
    host: Arc<Host>,
    tools: ToolRouter<Host>,
    admission: Admission,
}

impl Server {
    pub(super) fn new(host: Arc<Host>) -> Self {
        Self { host, tools: Host::tools(), admission: Admission::new() }
    }

    /// The answer to a call that has run out of time.
    fn out_of_time(&self) -> CallToolResponse {
        let pull = self.host.inbox.watch_pulls().borrow().clone().filter(|pull| !pull.finished);
        let pull = pull.map(|pull| format!(" ({})", Notice::Pull(pull))).unwrap_or_default();
        failed(match self.host.is_preparing() {
            true => format!(
                "The sandbox is still being prepared{pull}. That goes on: call `status` to wait \
                 for it."
            ),
            false => format!(
                "The call was given up after {} s{pull}, and may have done part of its work. \
                 `status` shows whether the sandbox answers.",
                OVERDUE.as_secs()
            ),
        })
    }

    async fn report_progress(&self, context: &RequestContext<RoleServer>) -> Infallible {
        let Some(token) = context.meta.get_progress_token() else {
            return std::future::pending().await;
        };
        let mut pulls = self.host.inbox.watch_pulls();
        let mut progress = 0.0_f64;
        loop {
            let is_news = timeout(HEARTBEAT, pulls.changed()).await.is_ok();
            let pull = pulls.borrow_and_update().clone().filter(|pull| is_news || !pull.finished);
            // The protocol wants it to rise each time, even while a pull stands still.
            progress = (progress + 1.0).max(pull.as_ref().map_or(0.0, |it| it.done_bytes as f64));
            let mut report = ProgressNotificationParam::new(token.clone(), progress);
            if let Some(pull) = pull {
                report.total = Some(pull.total_bytes as f64).filter(|total| *total >= progress);
                report.message = Some(Notice::Pull(pull).to_string());
            }
            // A client that has left is noticed elsewhere.
            let _ = context.peer.notify_progress(report).await;
            sleep(PROGRESS_PAUSE).await;
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("staybox", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.tools.list_all().into_iter().map(with_plain_schema);
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name == requests::TOO_LARGE {
            return too_large(request);
        }
        let deadline = Deadline::start();
        context.extensions.insert(deadline.clone());
        let call = self.tools.call(ToolCallContext::new(&*self.host, request, context.clone()));
        let mut response = tokio::select! {
            biased;
            // Dropping the call kills its command. Nobody hears this answer.
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("cancelled", None)),
            never = self.report_progress(&context) => match never {},
            response = self.admission.admit(call) => response?,
            () = deadline.overdue() => self.out_of_time(),
        };
        if let CallToolResponse::Complete(result) = &mut response {
            let notices = self.host.inbox.take().into_iter();
            result.content.extend(notices.map(|it| ContentBlock::text(format!("[Note: {it}]"))));
            let texts = result.content.iter_mut().filter_map(|block| match block {
                ContentBlock::Text(block) => Some(&mut block.text),
                _ => None,
            });
            text::fit(&mut texts.collect::<Vec<_>>());
        }
        Ok(response)
    }
}

fn failed(why: String) -> CallToolResponse {
    CallToolResult::error(vec![ContentBlock::text(why)]).into()
}

/// The answer to the stand-in for a request that was too large.
fn too_large(stand_in: CallToolRequestParams) -> Result<CallToolResponse, ErrorData> {
    let why =
        format!("The request is over the limit of {} MiB, and was not read.", requests::MAX_MIB);
    match stand_in.arguments.is_some_and(|it| it.get("method").is_some_and(|it| it == "tools/call"))
    {
        true => Ok(failed(why + " Write a large file in parts, and join them with `run` and cat.")),
        false => Err(ErrorData::invalid_request(why, None)),
    }
}

/// Takes out of a tool's schema what some model providers reject: lists of types, Rust's number
/// formats, and the lack of `properties`.
fn with_plain_schema(mut tool: Tool) -> Tool {
    let schema = Arc::make_mut(&mut tool.input_schema);
    schema.remove("$schema");
    let properties = schema.entry("properties").or_insert_with(|| serde_json::json!({}));
    let properties = properties.as_object_mut().into_iter().flat_map(|all| all.values_mut());
    for property in properties.filter_map(Value::as_object_mut) {
        property.remove("format");
        // An optional argument is `[TYPE, "null"]`.
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".to_owned(), first);
        }
    }
    tool
}
