//! What a task's containers are made from. This is a stored format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::spec::{Field, Spec};

/// A spec, and which parts of it stick because a flag gave them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct Recipe {
    pub spec: Spec,
    pub sticky: BTreeSet<Field>,
    /// How long it is kept once it has stopped. Absent if 0.1 made it.
    pub retention_seconds: Option<u64>,
}

impl Recipe {
    /// Whether forgetting its flags could give the task more than it was given.
    pub fn may_confine(&self) -> bool {
        self.sticky.iter().any(|field| *field != Field::Image)
    }

    /// This recipe of a container, with what an earlier one of the same container knows better.
    /// 0.1 drops all that is newer than itself, and can change only the limits and what sticks.
    pub fn after(self, earlier: Option<Self>) -> Self {
        let Some(mut whole) = earlier.filter(|_| self.retention_seconds.is_none()) else {
            return self;
        };
        whole.spec.limits = self.spec.limits;
        whole.sticky.extend(self.sticky);
        whole
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    spec: Spec,
    /// Only the fields up to [`Field::Gpus`]: 0.1 rejects a whole record for one that is not.
    sticky: BTreeSet<Field>,
    /// The later fields. One that is unknown is passed over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also_sticky: Vec<Value>,
    retention_seconds: Option<u64>,
}

impl From<Stored> for Recipe {
    fn from(Stored { spec, mut sticky, also_sticky, retention_seconds }: Stored) -> Self {
        sticky.extend(also_sticky.iter().filter_map(|field| Field::deserialize(field).ok()));
        Self { spec, sticky, retention_seconds }
    }
}

impl From<Recipe> for Stored {
    fn from(Recipe { spec, sticky, retention_seconds }: Recipe) -> Self {
        let (sticky, later): (BTreeSet<_>, _) =
            sticky.into_iter().partition(|it| *it <= Field::Gpus);
        let also_sticky = later.iter().flat_map(serde_json::to_value).collect();
        Self { spec, sticky, also_sticky, retention_seconds }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_from_a_later_release_costs_none_of_the_others() {
        let json = r#"{"sticky":["network"],"also_sticky":["from_the_future","image"]}"#;
        let recipe: Recipe = serde_json::from_str(json).unwrap();
        assert_eq!(recipe.sticky, [Field::Image, Field::Network].into());
    }
}
