//! One namespace of one cluster, and the calls to it, each with a deadline.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::api::{DeleteParams, ListParams, PostParams, WatchEvent, WatchParams};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::client;
use super::failure::Failure;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wait::DEADLINE;
use crate::settings::KubernetesSettings;

const PAGE: u32 = 500;
/// The rest before a call is repeated, or a broken watch resumed.
const PAUSE: Duration = Duration::from_millis(200);
const CREATE_ATTEMPTS: usize = 10;

/// A kind of object that lives in a namespace.
pub(super) trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Serialize
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Serialize
        + Send
        + Sync
        + 'static
{
}

pub(super) enum Posted<K> {
    New(K),
    Exists,
}

pub(super) struct Cluster {
    config: Config,
    address: String,
    client: Mutex<Option<Client>>,
}

impl Cluster {
    pub fn new(settings: &KubernetesSettings) -> Result<Self> {
        let config = client::configure(settings)?;
        let server = config.cluster_url.to_string();
        let address =
            format!("{} (namespace {})", server.trim_end_matches('/'), config.default_namespace);
        Ok(Self { config, address, client: Mutex::new(None) })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    async fn client(&self) -> kube::Result<Client> {
        let mut slot = self.client.lock().await;
        if let Some(client) = &*slot {
            return Ok(client.clone());
        }
        let config = self.config.clone();
        let connected = tokio::task::spawn_blocking(|| client::connect(config)).await;
        let client = connected.map_err(|error| kube::Error::Service(error.into()))??;
        Ok(slot.insert(client).clone())
    }

    /// Makes one request. `action` completes "cannot" in its error.
    pub async fn request<T, F>(
        &self,
        action: &str,
        send: impl Fn(Client) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let attempts = async {
            match send(self.client().await?).await {
                // A certificate from a credential plug-in expires; a new client gets a new one.
                Err(kube::Error::Api(status)) if status.code == 401 => {}
                outcome => return outcome,
            }
            self.client.lock().await.take();
            send(self.client().await?).await
        };
        match timeout(DEADLINE, attempts).await {
            Ok(outcome) => outcome.map_err(|cause| Failure::new(action, &self.address, cause)),
            Err(_) => Err(Failure::timed_out(action, &self.address)),
        }
    }

    /// Makes one request about objects of one kind.
    pub async fn call<K: Kind, T, F>(
        &self,
        action: &str,
        send: impl Fn(Api<K>) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        self.request(action, |client| send(Api::default_namespaced(client))).await
    }

    pub async fn version(&self) -> Result<Info> {
        let ask = |client: Client| async move { client.apiserver_version().await };
        Ok(self.request("read the version", ask).await?)
    }

    /// The `Date` of a reply. Like the times in objects, it counts whole seconds.
    pub async fn now(&self) -> Result<Timestamp> {
        let ask = |client: Client| async move {
            let request = hyper::Request::get("/version").body(Vec::new().into());
            client.send(request.map_err(kube::Error::HttpError)?).await
        };
        let reply = self.request("read the time", ask).await?;
        let date = reply.headers().get(hyper::header::DATE);
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        date.and_then(|date| parser.parse_timestamp(date.as_bytes()).ok()).ok_or_else(|| {
            Error::new(ErrorKind::Engine, format!("{} does not tell the time", self.address))
        })
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        let get = |api: Api<K>| async move { api.get_opt(name).await };
        Ok(self.call(&format!("read {}", noun::<K>(name)), get).await?)
    }

    /// Page by page, keeping only what `keep` makes of each object.
    pub async fn list<K: Kind, T>(&self, labels: &str, keep: impl Fn(&K) -> T) -> Result<Vec<T>> {
        let action = format!("list {}", K::plural(&()));
        let mut params = ListParams::default().labels(labels).limit(PAGE);
        let mut kept = Vec::new();
        loop {
            let asked = &params;
            let page =
                self.call(&action, |api: Api<K>| async move { api.list(asked).await }).await?;
            kept.extend(page.items.iter().map(&keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    pub async fn post<K: Kind>(&self, object: &K) -> Result<Posted<K>> {
        let name = object.name_any();
        let action = format!("create {}", noun::<K>(&name));
        let create = |api: Api<K>| async move { api.create(&PostParams::default(), object).await };
        let mut attempts = 1;
        loop {
            let failure = match self.call(&action, create).await {
                Ok(created) => return Ok(Posted::New(created)),
                Err(failure) => failure,
            };
            match failure.reason() {
                "AlreadyExists" => return Ok(Posted::Exists),
                // Many creators at once contend for the count in a quota.
                "Conflict" if attempts < CREATE_ATTEMPTS => sleep(PAUSE).await,
                // Admission comes before the name: the winner of a race may have filled the quota.
                "Forbidden" if matches!(self.get::<K>(&name).await, Ok(Some(_))) => {
                    return Ok(Posted::Exists);
                }
                _ => return Err(failure.into()),
            }
            attempts += 1;
        }
    }

    /// Fails if the cluster would refuse the object, even with room for it.
    pub async fn dry_run<K: Kind>(&self, object: &K) -> Result<()> {
        let params = &PostParams { dry_run: true, ..PostParams::default() };
        let create = |api: Api<K>| async move { api.create(params, object).await };
        match self.call(&format!("create such {}", K::plural(&())), create).await {
            // What it is to replace still counts against the quota.
            Err(failure) if !failure.is_over_quota() => Err(failure.into()),
            _ => Ok(()),
        }
    }

    /// Returns whether it did: not if the object is gone, or a precondition fails.
    pub async fn delete<K: Kind>(&self, name: &str, params: &DeleteParams) -> Result<bool> {
        let delete = |api: Api<K>| async move { api.delete(name, params).await };
        match self.call(&format!("delete {}", noun::<K>(name)), delete).await {
            Ok(_) => Ok(true),
            Err(failure) if matches!(failure.code(), Some(404 | 409)) => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Each state of the object with this name, from the present one on; `None` while there is
    /// none. Given the revision of a state that the caller knows, it starts after that.
    pub fn follow<'a, K: Kind>(
        &'a self,
        name: &'a str,
        known: Option<String>,
    ) -> impl Stream<Item = Result<Option<K>>> + Send + 'a {
        stream::try_unfold((known, None), move |(mut revision, mut watch)| async move {
            loop {
                let Some(since) = &revision else {
                    let (object, revision) = self.look::<K>(name).await?;
                    return Ok(Some((object, (Some(revision), None))));
                };
                let events = match &mut watch {
                    Some(events) => events,
                    None => watch.insert(self.watch::<K>(name, since).await?),
                };
                let object = match events.next().await {
                    Some(Ok(WatchEvent::Added(it) | WatchEvent::Modified(it))) => Some(it),
                    Some(Ok(WatchEvent::Deleted(_))) => None,
                    Some(Ok(WatchEvent::Bookmark(_))) => continue,
                    // It ended, broke or began too far back: look afresh, then watch from there.
                    Some(Ok(WatchEvent::Error(_)) | Err(_)) | None => {
                        (revision, watch) = (None, None);
                        sleep(PAUSE).await;
                        continue;
                    }
                };
                return Ok(Some((object, (revision, watch))));
            }
        })
    }

    /// A list rather than a get, for a revision that is recent however old the object is.
    async fn look<K: Kind>(&self, name: &str) -> Result<(Option<K>, String)> {
        let params = &ListParams::default().fields(&format!("metadata.name={name}"));
        let list = |api: Api<K>| async move { api.list(params).await };
        let mut found = self.call(&format!("read {}", noun::<K>(name)), list).await?;
        Ok((found.items.pop(), found.metadata.resource_version.unwrap_or_default()))
    }

    async fn watch<K: Kind>(
        &self,
        name: &str,
        since: &str,
    ) -> Result<stream::BoxStream<'static, kube::Result<WatchEvent<K>>>> {
        let params = &WatchParams::default().fields(&format!("metadata.name={name}"));
        let watch = |api: Api<K>| async move { Ok(api.watch(params, since).await?.boxed()) };
        Ok(self.call(&format!("watch {}", noun::<K>(name)), watch).await?)
    }

    pub async fn wait_until_gone<K: Kind>(&self, name: &str, uid: Option<&str>) -> Result<()> {
        let gone = |now: Option<&K>| now.is_none_or(|now| now.meta().uid.as_deref() != uid);
        self.wait_until(name, "to be deleted", gone).await
    }

    /// Waits for the object with this name, or its absence, to be as `done` wants.
    pub async fn wait_until<K: Kind>(
        &self,
        name: &str,
        awaited: &str,
        done: impl Fn(Option<&K>) -> bool,
    ) -> Result<()> {
        let wait = async {
            let mut states = pin!(self.follow::<K>(name, None));
            while let Some(state) = states.next().await {
                if done(state?.as_ref()) {
                    break;
                }
            }
            Ok(())
        };
        timeout(DEADLINE, wait).await.unwrap_or_else(|_| {
            let (object, address) = (noun::<K>(name), &self.address);
            let message = format!("waited {DEADLINE:?} for {object} {awaited} on {address}");
            Err(Error::new(ErrorKind::TimedOut, message)
                .with_hint(format!("`kubectl describe {object}` shows what holds it up")))
        })
    }
}

/// As `kubectl` takes it: `pod x`.
fn noun<K: Kind>(name: &str) -> String {
    format!("{} {name}", K::kind(&()).to_ascii_lowercase())
}
