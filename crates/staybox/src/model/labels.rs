//! What staybox writes on its containers and workspaces. This is a stored format.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::container::Labels;
use crate::model::identity::{Identity, label_value};
use crate::model::recipe::Recipe;
use crate::model::snapshot::Origin;

const MARKER: (&str, &str) = ("staybox", "1");
const OWNER: &str = "staybox.owner";
const PROFILE: &str = "staybox.profile";
const TASK: &str = "staybox.task";
const RECORD: &str = "staybox.record";
/// Marks what an engine keeps a note in.
pub(crate) const NOTE: &str = "staybox.note";

/// The version of [`Record`]. One from a later version is treated as foreign.
const VERSION: u32 = 1;

/// The exact facts, as JSON in one label. The other labels only narrow a search.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    /// The name it was created with. Labels are inherited through images, but names are not.
    pub name: String,
    #[serde(flatten)]
    pub identity: Identity,
    /// Absent on a workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<ContainerRecord>,
    /// When a workspace was made, by its maker's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ContainerRecord {
    pub ephemeral: bool,
    #[serde(flatten)]
    pub recipe: Recipe,
    /// The host directory that its guest is run from, if the guest is not uploaded.
    pub host_mount: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Predecessor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// The container that was set aside for this one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Predecessor {
    pub id: String,
    /// Whether it is left to the reaper rather than removed.
    pub keep: bool,
}

impl Record {
    pub fn new(name: &str, identity: &Identity, container: Option<ContainerRecord>) -> Self {
        Self {
            version: VERSION,
            name: name.to_owned(),
            identity: identity.clone(),
            container,
            created: None,
        }
    }

    pub fn of_workspace(name: &str, identity: &Identity, created: Timestamp) -> Self {
        Self { created: Some(created), ..Self::new(name, identity, None) }
    }

    pub fn read(labels: &Labels) -> Option<Self> {
        let record: Self = serde_json::from_str(labels.get(RECORD)?).ok()?;
        (record.version == VERSION).then_some(record)
    }

    pub fn to_labels(&self) -> Labels {
        let Identity { owner, profile, task } = &self.identity;
        let labels = [
            (MARKER.0, MARKER.1.to_owned()),
            (OWNER, label_value(owner)),
            (PROFILE, label_value(profile)),
            (TASK, label_value(task)),
            // Only a path that is not UTF-8 could fail, and such a one is never mounted.
            (RECORD, serde_json::to_string(self).unwrap_or_default()),
        ];
        labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

/// Labels to search by.
pub(crate) struct Filter(Vec<(&'static str, String)>);

impl Filter {
    pub fn ours(owner: &str, profile: Option<&str>, task: Option<&str>) -> Self {
        Self::new(MARKER, &[(OWNER, Some(owner)), (PROFILE, profile), (TASK, task)])
    }

    pub fn any_of_ours() -> Self {
        Self::new(MARKER, &[])
    }

    pub(super) fn new(
        marker: (&'static str, &str),
        names: &[(&'static str, Option<&str>)],
    ) -> Self {
        let named = names.iter().filter_map(|&(key, name)| Some((key, label_value(name?))));
        Self([(marker.0, marker.1.to_owned())].into_iter().chain(named).collect())
    }

    pub fn pairs(&self) -> Vec<(&str, &str)> {
        self.0.iter().map(|(key, value)| (*key, value.as_str())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::{Field, Limits, Mount, Spec};

    fn labelled(json: &str) -> Labels {
        [(RECORD.to_owned(), json.to_owned())].into()
    }

    #[test]
    fn a_version_1_record_is_read_whole() {
        let json = r#"{"version":1,"name":"n","owner":"o","profile":"p","task":"a/b","container":
            {"ephemeral":true,"sticky":["image"],"host_mount":"/state","from_the_future":1,
             "spec":{"image":"i","network":"none","user":"host","limits":{"pids":9},
                     "mounts":[{"source":"/a","target":"/b","read_only":true}]}}}"#;
        let identity = Identity { owner: "o".into(), profile: "p".into(), task: "a/b".into() };
        let mount =
            Mount { source: "/a".into(), target: "/b".into(), read_only: true, ..Mount::default() };
        let spec = Spec {
            image: "i".into(),
            network: "none".into(),
            user: Some("host".into()),
            limits: Limits { pids: Some(9), ..Limits::default() },
            mounts: vec![mount],
            ..Spec::default()
        };
        let container = ContainerRecord {
            ephemeral: true,
            recipe: Recipe { spec, sticky: [Field::Image].into(), retention_seconds: None },
            host_mount: Some("/state".into()),
            replaces: None,
            origin: None,
        };
        let expected = Record::new("n", &identity, Some(container));
        assert_eq!(Record::read(&labelled(json)).as_ref(), Some(&expected));
        assert_eq!(Record::read(&expected.to_labels()), Some(expected));
    }

    #[test]
    fn a_later_or_broken_record_is_not_ours() {
        let later = r#"{"version":2,"name":"n","owner":"o","profile":"p","task":"t"}"#;
        assert_eq!(Record::read(&labelled(later)), None);
        assert_eq!(Record::read(&labelled("{")), None);
    }
}
