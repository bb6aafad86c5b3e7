//! Which nodes a pod goes to, and so which guest it gets.

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client};

use super::cluster::Cluster;
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::guest_binary::{self, Guest};
use crate::model::platform::{architecture, image_name, rust_name};
use crate::model::spec::Spec;
use crate::settings::KubernetesSettings;

pub(super) const LABEL: &str = "kubernetes.io/arch";

/// `control_plane` is the API server's platform, such as `linux/amd64`.
pub(super) async fn choose(
    cluster: &Cluster,
    control_plane: &str,
    spec: &Spec,
    settings: &KubernetesSettings,
) -> Result<&'static Guest> {
    let (own, theirs) = (image_name(std::env::consts::ARCH), architecture(control_plane));
    let chosen = match asked(spec, settings)? {
        Some(asked) => asked,
        None if [own, ""].contains(&theirs) => own,
        None => guess(own, theirs, has_nodes(cluster, own).await),
    };
    guest_binary::for_machine(rust_name(chosen))
}

fn asked<'a>(spec: &'a Spec, settings: &'a KubernetesSettings) -> Result<Option<&'a str>> {
    let selected = settings.node_selector.get(LABEL).map(String::as_str);
    match (spec.platform.as_deref().map(architecture), selected) {
        (Some(asked), Some(selected)) if asked != selected => {
            let message = format!("a pod for {asked} cannot run on {} nodes", printable(selected));
            Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("make `platform` and `kubernetes_node_selector` agree"))
        }
        (asked, selected) => Ok(asked.or(selected)),
    }
}

/// For a client that differs from the control plane. A namespace's Role cannot allow listing nodes.
fn guess<'a>(own: &'a str, control_plane: &'a str, has_own_nodes: Option<bool>) -> &'a str {
    let is_on_a_node = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let is_carried = guest_binary::for_machine(rust_name(control_plane)).is_ok();
    match has_own_nodes {
        Some(false) => control_plane,
        // Not the reverse: a provider may run an x86-64 cluster's control plane on Arm.
        None if control_plane == "amd64" && is_carried && !is_on_a_node => control_plane,
        _ => own,
    }
}

async fn has_nodes(cluster: &Cluster, architecture: &str) -> Option<bool> {
    let params = &ListParams::default().labels(&format!("{LABEL}={architecture}")).limit(1);
    let list = |client: Client| async move { Api::<Node>::all(client).list_metadata(params).await };
    Some(!cluster.request("list nodes", list).await.ok()?.items.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nodes_decide_where_they_can_be_listed() {
        assert_eq!(guess("arm64", "amd64", Some(true)), "arm64");
        assert_eq!(guess("arm64", "amd64", Some(false)), "amd64");
        assert_eq!(guess("amd64", "arm64", Some(false)), "arm64");
        assert_eq!(guess("amd64", "arm64", None), "amd64");
    }

    #[test]
    fn the_platform_and_the_node_selector_must_agree() {
        let spec = Spec { platform: Some("linux/arm64".into()), ..Spec::default() };
        let selecting = |architecture: &str| KubernetesSettings {
            node_selector: [(LABEL.to_owned(), architecture.to_owned())].into(),
            ..KubernetesSettings::default()
        };
        assert_eq!(asked(&spec, &KubernetesSettings::default()).unwrap(), Some("arm64"));
        assert_eq!(asked(&Spec::default(), &selecting("amd64")).unwrap(), Some("amd64"));
        assert_eq!(asked(&spec, &selecting("amd64")).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
