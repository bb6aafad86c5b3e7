//! Pure: how a sandbox differs from what is asked of it, and what to do about that.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::recipe::Recipe;
use crate::model::spec::{DEFAULT_SHM_BYTES, Extras, Field, Limits, Mount, NO_NETWORK, Spec};
use crate::settings::OnDrift;

mod flags;

pub(crate) use flags::{allow_command, reset_command};

/// What is asked of a task: the settings, under whatever an earlier flag made stick.
pub(crate) fn asked(spec: &Spec, flagged: &BTreeSet<Field>, earlier: Option<&Recipe>) -> Recipe {
    let mut asked = Recipe { spec: spec.clone(), sticky: flagged.clone(), ..Recipe::default() };
    if let Some(Recipe { spec: was, sticky, .. }) = earlier {
        // A network that is given by flag takes the place of the rules that stuck.
        let is_ousted = |it| is_rule(it) && flagged.contains(&Field::Network) && !spec.has_rules();
        for &field in sticky.difference(flagged).filter(|&&it| !is_ousted(it)) {
            asked.sticky.insert(field);
            copy(field, &mut asked.spec, was);
        }
    }
    settle_network(&mut asked);
    asked
}

fn is_rule(field: Field) -> bool {
    matches!(field, Field::Allow | Field::Secrets)
}

fn settle_network(Recipe { spec, sticky, .. }: &mut Recipe) {
    if sticky.contains(&Field::Allow)
        || sticky.contains(&Field::Secrets) && !spec.secrets.is_empty()
    {
        // This much an older staybox keeps too.
        sticky.insert(Field::Network);
        NO_NETWORK.clone_into(&mut spec.network);
    } else if sticky.contains(&Field::Network) {
        (spec.allow, spec.secrets) = Default::default();
    }
}

pub(super) fn copy(field: Field, spec: &mut Spec, was: &Spec) {
    match field {
        Field::Image => (spec.image, spec.project) = (was.image.clone(), was.project.clone()),
        Field::Mounts => spec.mounts.clone_from(&was.mounts),
        Field::Network => spec.network.clone_from(&was.network),
        Field::User => spec.user.clone_from(&was.user),
        Field::Cpus => spec.limits.millicpus = was.limits.millicpus,
        Field::Memory => spec.limits.memory_bytes = was.limits.memory_bytes,
        Field::Pids => spec.limits.pids = was.limits.pids,
        Field::Runtime => spec.runtime.clone_from(&was.runtime),
        Field::Gpus => spec.gpus.clone_from(&was.gpus),
        Field::Workdir => spec.workdir.clone_from(&was.workdir),
        Field::Login => spec.login = was.login,
        Field::Sudo => spec.sudo = was.sudo,
        Field::ShmSize => spec.shm_bytes = was.shm_bytes,
        Field::OnStart => spec.on_start.clone_from(&was.on_start),
        Field::Platform => spec.platform.clone_from(&was.platform),
        Field::Allow => spec.allow.clone_from(&was.allow),
        Field::Secrets => spec.secrets.clone_from(&was.secrets),
    }
}

/// One way in which a sandbox is not what is asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Difference {
    /// Absent for the options that no flag sets.
    pub field: Option<Field>,
    /// Whether the sandbox has a network, a mount or a privilege that is now withheld.
    pub looser: bool,
    text: String,
}

impl Difference {
    /// The image's name has come to mean another image. No flag asked for that.
    pub fn rebuilt(image: &str) -> Self {
        let text = format!("the image {image} has changed since it was made");
        Self { field: None, looser: false, text }
    }

    /// Whether it is in what a gateway allows, which can change while the sandbox runs.
    pub fn is_rule(&self) -> bool {
        self.field.is_some_and(is_rule)
    }

    pub fn is_limit(&self) -> bool {
        matches!(self.field, Some(Field::Cpus | Field::Memory | Field::Pids))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::base::error::printable(&self.text))
    }
}

pub(crate) fn differences(has: &Spec, asked: &Spec) -> Vec<Difference> {
    let is_root = |user: &str| matches!(user.split(':').next(), Some("root" | "0"));
    let looser = |field| match field {
        Field::Network => has.network != NO_NETWORK,
        Field::User => {
            has.user.as_deref().is_none_or(is_root)
                && asked.user.as_deref().is_some_and(|user| !is_root(user))
        }
        // A runtime is asked for to isolate more than the engine's own.
        Field::Runtime => asked.runtime.is_some(),
        Field::Gpus => has.gpus.is_some(),
        Field::Sudo => has.sudo,
        _ => false,
    };
    let [made_from, asked_from] = [has, asked].map(|it| it.project.as_ref().map(|it| &it.path));
    let is_no_drift = |field| match field {
        Field::Login => true,
        Field::Image => made_from != asked_from,
        // The sandbox is older than the default.
        Field::ShmSize => has.shm_bytes.is_none() && asked.shm_bytes == Some(DEFAULT_SHM_BYTES),
        _ => false,
    };
    let mut found = mount_differences(&has.mounts, &asked.mounts);
    if made_from != asked_from {
        let [has, asked] = [made_from.unwrap_or(&has.image), asked_from.unwrap_or(&asked.image)];
        let text = format!("it is made from {has}, not {asked}");
        found.push(Difference { field: Some(Field::Image), looser: false, text });
    }
    for field in flags::SINGLE_VALUED {
        let (has, asked) = (flags::value(has, field), flags::value(asked, field));
        if has != asked && !is_no_drift(field) {
            let [has, asked] = [has, asked].map(|it| it.unwrap_or_else(|| "unset".to_owned()));
            let text = format!("its {} is {has}, not {asked}", flags::name(field));
            found.push(Difference { field: Some(field), looser: looser(field), text });
        }
    }
    for (field, verb) in [(Field::Allow, "allow"), (Field::Secrets, "have the secret")] {
        let [own, theirs] = [has, asked].map(|spec| flags::rules(spec, field));
        let [more, fewer] = [(own, theirs), (theirs, own)].map(|(these, those)| {
            Vec::from_iter(these.iter().filter(|it| !those.contains(it)).cloned())
        });
        // Whoever asks for a whole network withholds no host.
        let looser = asked.network == NO_NETWORK || field == Field::Secrets;
        for (rules, does, looser) in [(more, "does", looser), (fewer, "does not", false)] {
            let text = format!("it {does} {verb} {}", rules.join(", "));
            found.extend((!rules.is_empty()).then_some(Difference {
                field: Some(field),
                looser,
                text,
            }));
        }
    }
    if has.extras != asked.extras {
        let looser = grants_more(&has.extras, &asked.extras);
        found.push(Difference { field: None, looser, text: "its extra options differ".into() });
    }
    found
}

fn mount_differences(has: &[Mount], asked: &[Mount]) -> Vec<Difference> {
    let same_place = |a: &Mount, b: &Mount| a.source == b.source && a.target == b.target;
    let difference = |looser, text| Difference { field: Some(Field::Mounts), looser, text };
    let mut found = Vec::new();
    for mount in has.iter().filter(|mount| !mount.incidental) {
        let Mount { source, target, .. } = mount;
        match asked.iter().find(|other| same_place(mount, other)) {
            None => found.push(difference(true, format!("it mounts {source} at {target}"))),
            Some(other) if other.read_only != mount.read_only => {
                let access = if mount.read_only { "read-only" } else { "writable" };
                found.push(difference(other.read_only, format!("its {target} is {access}")));
            }
            Some(_) => {}
        }
    }
    for mount in asked.iter().filter(|mount| !mount.incidental) {
        if !has.iter().any(|other| same_place(mount, other)) {
            let text = format!("it does not mount {} at {}", mount.source, mount.target);
            found.push(difference(false, text));
        }
    }
    found
}

fn grants_more(has: &Extras, asked: &Extras) -> bool {
    let exceeds = |has: &[String], asked: &[String]| has.iter().any(|it| !asked.contains(it));
    (has.privileged && !asked.privileged)
        || (asked.read_only && !has.read_only)
        || exceeds(&has.added_capabilities, &asked.added_capabilities)
        || exceeds(&has.devices, &asked.devices)
        || exceeds(&has.published_ports, &asked.published_ports)
        || has.security_options != asked.security_options
}

/// The limits that a container has: the engine's word, unless it dropped one or has a default
/// of its own. Updating cannot cure either of those, so then the recorded one stands.
pub(crate) fn current_limits(recorded: Limits, observed: Option<Limits>) -> Limits {
    let observed = observed.unwrap_or_default();
    let pick = |recorded: Option<u64>, observed: Option<u64>| recorded.and(observed.or(recorded));
    Limits {
        millicpus: pick(recorded.millicpus, observed.millicpus),
        memory_bytes: pick(recorded.memory_bytes, observed.memory_bytes),
        pids: pick(recorded.pids, observed.pids),
    }
}

/// Whether differences that stay must fail the call, rather than earn a warning.
pub(crate) fn must_refuse(
    differences: &[Difference],
    flagged: &BTreeSet<Field>,
    on_drift: OnDrift,
) -> bool {
    differences.iter().any(|difference| {
        on_drift == OnDrift::Fail
            || difference.looser
            || difference.field.is_some_and(|field| flagged.contains(&field))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(change: impl FnOnce(&mut Spec)) -> Spec {
        let mut spec = Spec { image: "a".into(), network: "bridge".into(), ..Spec::default() };
        change(&mut spec);
        spec
    }

    fn mount(read_only: bool, incidental: bool) -> Vec<Mount> {
        let (source, target) = ("/a".into(), "/b".into());
        vec![Mount { source, target, read_only, incidental, ..Mount::default() }]
    }

    fn allowing(rules: &[&str]) -> Spec {
        spec(|it| {
            (it.network, it.allow) = ("none".into(), rules.iter().map(|&it| it.into()).collect())
        })
    }

    #[test]
    fn rules_stick_with_no_network_until_a_network_is_flagged() {
        let (whole, listed) = (spec(|_| {}), allowing(&["a.test"]));
        let made = asked(&listed, &[Field::Allow].into(), None);
        assert_eq!(made.sticky, [Field::Network, Field::Allow].into());
        assert_eq!(asked(&whole, &BTreeSet::new(), Some(&made)), made);

        let opened = asked(&whole, &[Field::Network].into(), Some(&made));
        assert_eq!((&opened.spec, &opened.sticky), (&whole, &[Field::Network].into()));
        assert_eq!(asked(&listed, &[Field::Allow].into(), Some(&opened)), made);

        let closed = asked(&allowing(&[]), &[Field::Network].into(), Some(&made));
        assert_eq!(asked(&listed, &BTreeSet::new(), Some(&closed)).spec, allowing(&[]));
    }

    fn refused(has: &Spec, asked: &Spec) -> bool {
        let found = differences(has, asked);
        assert!(!found.is_empty(), "{has:?} and {asked:?} should differ");
        must_refuse(&found, &BTreeSet::new(), OnDrift::Warn)
    }

    #[test]
    fn a_looser_sandbox_is_refused_and_a_stricter_one_is_not() {
        let plain = spec(|_| {});
        let pairs = [
            (plain.clone(), spec(|it| it.network = "none".into())),
            (spec(|it| it.mounts = mount(true, false)), plain.clone()),
            (spec(|it| it.mounts = mount(false, false)), spec(|it| it.mounts = mount(true, false))),
            (plain.clone(), spec(|it| it.user = Some("nobody".into()))),
            (plain.clone(), spec(|it| it.runtime = Some("runsc".into()))),
            (spec(|it| it.gpus = Some("all".into())), plain.clone()),
            (spec(|it| it.sudo = true), plain.clone()),
            (plain.clone(), allowing(&["a.test"])),
            (allowing(&["a.test", "b.test"]), allowing(&["a.test"])),
            (allowing(&["a.test"]), allowing(&[])),
            (Spec { secrets: vec!["A@a.test".into()], ..allowing(&[]) }, allowing(&[])),
            (spec(|it| it.extras.privileged = true), plain.clone()),
        ];
        for (looser, stricter) in pairs {
            assert!(refused(&looser, &stricter), "{looser:?} served for {stricter:?}");
            assert!(!refused(&stricter, &looser), "{stricter:?} refused for {looser:?}");
        }
    }

    #[test]
    fn another_image_is_refused_only_by_flag_or_policy() {
        let found = differences(&spec(|_| {}), &spec(|it| it.image = "b".into()));
        assert_eq!(found[0].to_string(), "its image is a, not b");
        assert!(!must_refuse(&found, &[Field::Network].into(), OnDrift::Warn));
        assert!(must_refuse(&found, &[Field::Image].into(), OnDrift::Warn));
        assert!(must_refuse(&found, &BTreeSet::new(), OnDrift::Fail));
    }

    #[test]
    fn a_new_default_is_no_drift_and_another_value_is() {
        let (old, with_shm) = (spec(|_| {}), |bytes| spec(|it| it.shm_bytes = Some(bytes)));
        assert_eq!(differences(&old, &Spec { login: true, ..with_shm(DEFAULT_SHM_BYTES) }), []);
        let found = differences(&old, &with_shm(2 << 30));
        assert_eq!(found[0].to_string(), "its shm-size is unset, not 2g");
    }

    #[test]
    fn incidental_mounts_are_no_drift() {
        let with = spec(|it| it.mounts = mount(true, true));
        assert_eq!(differences(&with, &spec(|_| {})), []);
        assert_eq!(differences(&spec(|_| {}), &with), []);
    }

    #[test]
    fn a_flag_sticks_until_another_flag_changes_it() {
        let was = spec(|it| (it.image, it.network) = ("old".into(), "none".into()));
        let earlier = Recipe { spec: was, sticky: [Field::Image].into(), ..Recipe::default() };
        let now = spec(|_| {});

        let kept = asked(&now, &BTreeSet::new(), Some(&earlier));
        assert_eq!((kept.spec.image.as_str(), kept.spec.network.as_str()), ("old", "bridge"));
        assert_eq!(kept.sticky, earlier.sticky);
        assert_eq!(asked(&now, &[Field::Image].into(), Some(&earlier)).spec.image, "a");
    }
}
