//! Carries staybox's labels on objects whose labels take far fewer values.
//!
//! A value that Kubernetes would refuse goes into an annotation with the same key, and the label
//! gets a hash of it, so that a selector still finds it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::model::container::Labels;
use crate::model::identity::short_hash;

pub(super) fn metadata(name: &str, labels: &Labels) -> ObjectMeta {
    let stand_ins = labels.iter().map(|(key, value)| (key.clone(), stand_in(value)));
    let mut annotations = labels.clone();
    annotations.retain(|_, value| !is_valid(value));
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some(stand_ins.collect()),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    }
}

pub(super) fn read(metadata: &ObjectMeta) -> Labels {
    let mut labels = metadata.labels.clone().unwrap_or_default();
    for (key, exact) in metadata.annotations.iter().flatten() {
        if let Some(value) = labels.get_mut(key).filter(|value| **value == stand_in(exact)) {
            value.clone_from(exact);
        }
    }
    labels
}

pub(super) fn selector(labels: &[(&str, &str)]) -> String {
    let terms = labels.iter().map(|(key, value)| format!("{key}={}", stand_in(value)));
    terms.collect::<Vec<_>>().join(",")
}

fn stand_in(value: &str) -> String {
    if is_valid(value) { value.to_owned() } else { format!("hash-{}", short_hash(&[value], 10)) }
}

fn is_valid(value: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    value.len() <= 63
        && value.starts_with(plain)
        && value.ends_with(plain)
        && value.chars().all(|c| plain(c) || "_.-".contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_value_is_accepted_found_and_read_back(value in "[a-z_.-]{0,3}|[a-z]{62,65}|.*") {
            let labels = Labels::from([("staybox.task".to_owned(), value.clone())]);
            let written = metadata("name", &labels);
            let stored = &written.labels.as_ref().unwrap()["staybox.task"];
            prop_assert!(is_valid(stored));
            prop_assert_eq!(selector(&[("staybox.task", &value)]), format!("staybox.task={stored}"));
            prop_assert_eq!(read(&written), labels);
        }
    }

    #[test]
    fn only_values_that_kubernetes_refuses_are_hashed() {
        assert_eq!(selector(&[("a", "fix_login-2.0"), ("b", "1")]), "a=fix_login-2.0,b=1");
        for refused in ["_a", "a-", ".", "{\"v\":1}", "a,b=c"] {
            assert!(stand_in(refused).starts_with("hash-"), "{refused}");
        }
    }
}
