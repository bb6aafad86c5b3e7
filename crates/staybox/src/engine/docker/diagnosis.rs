//! What a sandbox has to do without on this engine, and why one ended as it started.

use std::path::Path;

use async_trait::async_trait;

use super::client::{Request, escape};
use super::{Docker, exec, gvisor, selinux};
use crate::base::error::{Error, Result};
use crate::engine::{Caveat, Diagnosing, Outlook};
use crate::model::container::Container;
use crate::model::spec::Spec;

const ON_SNAP: &str = "AppArmor keeps snap's Docker from starting a container that has \
    no-new-privileges, as every sandbox does: install Docker from a package instead";

#[async_trait]
impl Diagnosing for Docker {
    async fn outlook(&self, spec: &Spec) -> Result<Outlook> {
        let facts = self.facts().await?;
        let (runtime, mut caveats) = (spec.runtime.as_deref(), Vec::new());
        if facts.runtimes.gvisor(runtime).is_some_and(|it| !it.keeps_files) {
            let detail = format!("{}, so sandboxes do not sleep", gvisor::DROPS_FILES);
            caveats.push(Caveat { name: "runtime", detail, hint: gvisor::KEEP_FILES });
        }
        if facts.snap {
            let detail = "this is snap's Docker, which may not start any sandbox".to_owned();
            caveats.push(Caveat { name: "snap", detail, hint: ON_SNAP });
        }
        if facts.description.rootless && facts.description.local && ends_at_logout() {
            caveats.push(Caveat {
                name: "linger",
                detail: "your last logout ends this engine, and all processes in sandboxes"
                    .to_owned(),
                hint: "`loginctl enable-linger` lets them run on",
            });
        }
        let link_obstacle = facts.link_obstacle(runtime, selinux::confines(spec));
        Ok(Outlook { link_obstacle, caveats, ..Outlook::default() })
    }

    async fn explain_failed_start(&self, container: &Container, error: Error) -> Error {
        let request = Request::get(format!("/containers/{}/logs", escape(&container.id)));
        let reply = self.client.call(request.query("stderr", "1").query("tail", "1")).await;
        // An ephemeral container has taken its log along.
        let said = reply.ok().filter(|it| it.is_ok()).and_then(|it| exec::complaint(&it.body));
        let snap = self.facts().await.is_ok_and(|facts| facts.snap);
        let hint = match said.as_deref().map(str::to_lowercase) {
            said if snap && said.as_ref().is_none_or(|it| it.contains("not permitted")) => ON_SNAP,
            Some(said) if said.contains("not permitted") || said.contains("permission denied") => {
                "AppArmor, SELinux or a seccomp profile may forbid it: see the kernel's log"
            }
            _ => "the engine's log may say more",
        };
        said.into_iter().fold(error, Error::caused_by).with_hint(hint)
    }
}

/// Whether systemd runs this user's services only while the user is logged in.
fn ends_at_logout() -> bool {
    let uid = rustix::process::geteuid().as_raw();
    let record = std::fs::read_to_string(format!("/run/systemd/users/{uid}")).unwrap_or_default();
    let name = record.lines().find_map(|line| line.strip_prefix("NAME="));
    name.is_some_and(|name| !Path::new("/var/lib/systemd/linger").join(name).exists())
}
