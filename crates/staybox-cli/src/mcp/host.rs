//! What one connection holds: the sandbox, once it is needed, and the ports that lead into it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use staybox::{Builder, Forwarder, Manager, ResetOptions, Sandbox};
use tokio::sync::Mutex;

use super::inbox::Inbox;

pub(super) struct Host {
    pub manager: Manager,
    pub inbox: Arc<Inbox>,
    /// The shell session of commands that name none.
    pub session: String,
    /// The timeout that the operator has set, if any.
    pub timeout: Option<Duration>,
    /// By the port in the sandbox.
    pub forwarders: Mutex<BTreeMap<u16, Forwarder>>,
    /// Held while a file is changed. Models send several edits of one file at once.
    pub editing: Mutex<()>,
    builder: Builder,
    sandbox: Arc<Mutex<Option<Sandbox>>>,
}

impl Host {
    /// Fails on a bad setting, but does not need the engine yet.
    pub(super) fn new(builder: Builder) -> staybox::Result<Self> {
        let inbox = Arc::new(Inbox::default());
        let listener = inbox.clone();
        let builder = builder.on_notice(move |notice| listener.receive(notice));
        Ok(Self {
            manager: builder.manager()?,
            inbox,
            session: format!("mcp-{}", super::unique_word()),
            timeout: chosen_timeout(&builder)?,
            forwarders: Mutex::default(),
            editing: Mutex::default(),
            builder,
            sandbox: Arc::default(),
        })
    }

    /// The sandbox, which the first caller opens.
    pub(super) async fn sandbox(&self) -> staybox::Result<Sandbox> {
        let mut slot = self.sandbox.clone().lock_owned().await;
        if let Some(sandbox) = &*slot {
            return Ok(sandbox.clone());
        }
        let builder = self.builder.clone();
        uninterrupted(async move { Ok(slot.insert(builder.open().await?).clone()) }).await
    }

    /// The sandbox, unless it has yet to be opened.
    pub(super) fn opened(&self) -> Option<Sandbox> {
        self.sandbox.try_lock().ok()?.clone()
    }

    /// Whether the sandbox is being opened or replaced.
    pub(super) fn is_preparing(&self) -> bool {
        self.sandbox.try_lock().is_err()
    }

    /// Replaces the container. It neither purges nor forces.
    pub(super) async fn replace_container(&self) -> staybox::Result<()> {
        self.replace_with(|it| async move { it.reset(ResetOptions::default()).await.map(drop) })
            .await
    }

    /// Has the manager do something that replaces the container.
    pub(super) async fn replace_with<F>(
        &self,
        replace: impl FnOnce(Manager) -> F,
    ) -> staybox::Result<()>
    where
        F: Future<Output = staybox::Result<()>> + Send + 'static,
    {
        let slot = self.sandbox.clone().lock_owned().await;
        let (replacing, inbox) = (replace(self.manager.clone()), self.inbox.clone());
        uninterrupted(async move {
            replacing.await?;
            // The forwarders use the old handle, so it stays, and any call leads it to the new
            // container. That this is new is no news to whoever asked for it.
            if let Some(sandbox) = &*slot {
                let _ = sandbox.stat("/").await;
            }
            inbox.forget_replacements();
            Ok(())
        })
        .await
    }

    /// Lets go of the sandbox. An opening that is under way is abandoned, which is always safe.
    pub(super) async fn close(&self) -> staybox::Result<()> {
        match self.opened() {
            Some(sandbox) => sandbox.close().await,
            None => Ok(()),
        }
    }
}

fn chosen_timeout(builder: &Builder) -> staybox::Result<Option<Duration>> {
    let setting = builder.config().get("timeout_seconds")?;
    let chosen = (setting.origin != "default").then(|| setting.to_string());
    let timeout = chosen.as_deref().map(staybox::parse_duration).transpose()?;
    Ok(timeout.filter(|timeout| !timeout.is_zero()))
}

/// Goes on although the call is cancelled: a pull may take longer than a client waits for a call,
/// and would otherwise start afresh with each one.
pub(super) async fn uninterrupted<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    tokio::spawn(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
