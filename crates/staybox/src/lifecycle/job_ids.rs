//! Carries the count of a task's jobs from one container to the next.

use staybox_protocol::{Item, JobReply, JobRequest, Reply, Request, Role};
use tokio::time::timeout;

use super::context::Context;
use crate::store::job_ids::JobIds;
use crate::transport::call::Call;
use crate::transport::connection::PROMPT;
use crate::transport::link;

pub(crate) fn of(context: &Context) -> JobIds {
    let settings = &context.settings;
    JobIds::new(&settings.data_directory, settings.persistent.then_some(&settings.identity))
}

/// Notes the ids of a container that is about to go, since an older staybox has noted none. It asks
/// only a guest that answers promptly on the link.
pub(crate) async fn collect(context: &Context) {
    let last = async {
        let connection = link::connect(&context.task_directory(), Role::Observer, PROMPT).await?;
        let mut call = Call::start(&connection, &Request::Job(JobRequest::List), None).ok()?;
        let mut last = None;
        while let Ok(Item::Reply(Reply::Job(JobReply::Status(job)))) = call.next().await {
            last = Some(job.id);
        }
        last
    };
    if let Ok(Some(id)) = timeout(4 * PROMPT, last).await {
        of(context).note(id);
    }
}
