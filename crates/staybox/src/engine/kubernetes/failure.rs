//! Puts a failed API call into staybox's words.

use crate::base::error::{Error, ErrorKind};
use crate::base::wait::DEADLINE;

/// A failed call, with what the API server said while a caller may still want to look at it.
pub(super) struct Failure {
    status: Option<(u16, String)>,
    error: Error,
}

impl Failure {
    /// `action` completes "cannot", as in "create pod x".
    pub fn new(action: &str, address: &str, cause: kube::Error) -> Self {
        let status = match &cause {
            kube::Error::Api(status) => Some((status.code, status.reason.clone())),
            _ => None,
        };
        let failed = |kind| Error::new(kind, format!("cannot {action} on {address}"));
        let unreachable = |hint| {
            Error::new(
                ErrorKind::EngineUnreachable,
                format!("cannot reach the cluster at {address}"),
            )
            .with_hint(hint)
        };
        let error = match cause {
            kube::Error::Api(status) if status.code == 401 => {
                unreachable(LOG_IN).caused_by(status.message)
            }
            kube::Error::Api(status) => match hint(status.code, &status.message) {
                Some(hint) => failed(ErrorKind::Engine).with_hint(hint),
                None => failed(ErrorKind::Engine),
            }
            .caused_by(status.message),
            kube::Error::Auth(cause) => unreachable(LOG_IN).caused_by(cause.to_string()),
            kube::Error::Service(cause) => unreachable(CHECK).caused_by(cause),
            kube::Error::HyperError(cause) => unreachable(CHECK).caused_by(cause),
            other => failed(ErrorKind::Engine).caused_by(other.to_string()),
        };
        Self { status, error }
    }

    pub fn timed_out(action: &str, address: &str) -> Self {
        let message = format!("cannot {action}: no answer from {address} in {DEADLINE:?}");
        Self { status: None, error: Error::new(ErrorKind::TimedOut, message).with_hint(CHECK) }
    }

    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        self.status.as_ref().map(|(code, _)| *code)
    }

    pub fn is_over_quota(&self) -> bool {
        self.code() == Some(403) && self.error.with_cause().contains("exceeded quota")
    }

    /// The API's word for it, such as `AlreadyExists`.
    pub fn reason(&self) -> &str {
        self.status.as_ref().map_or("", |(_, reason)| reason)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

const CHECK: &str = "check the cluster with `kubectl version`, and the context that is in use";
const LOG_IN: &str = "log in to the cluster again; `kubectl auth whoami` shows whether it worked";

/// Authorisation and admission both answer 403, so only the text tells them apart.
fn hint(code: u16, message: &str) -> Option<&'static str> {
    let says = |words| message.contains(words);
    Some(match code {
        403 if says("PodSecurity") => {
            "the guest runs as root, so the namespace must allow the `baseline` level"
        }
        403 if says("quota") => {
            "free some of the quota (`staybox ls`, `staybox rm`), or fit the requests and limits to it"
        }
        403 if says("RuntimeClass") => "`runtime` names one of `kubectl get runtimeclass`",
        403 if says(" cannot ") => {
            "check the namespace, and bind the Role in deploy/kubernetes/role.yaml to this user"
        }
        404 if says("namespaces ") => "create the namespace, or name another",
        _ => return None,
    })
}
