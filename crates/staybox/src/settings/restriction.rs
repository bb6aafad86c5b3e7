//! How rules and secrets go with `network`.

use std::collections::BTreeSet;

use super::entry::{Entry, Origin};
use super::network::{PUBLIC, Sets, set_name};
use super::problem::{closest, invalid, quoted};
use crate::base::error::{Error, Result};
use crate::model::spec::{DEFAULT_NETWORK, NO_NETWORK, Spec};

/// The rules are kept in a container's label, and go to its gateway in one message.
const MAX_BYTES: usize = 16 << 10;

/// Spells the sets out, and decides between the rules and `network`. Rules restrict any network,
/// unless `none` or a flag wins over them.
pub(super) fn settle(spec: &mut Spec, sets: &Sets, entries: &[Entry]) -> Result<()> {
    let winner = |name| {
        let mut entries = entries.iter().enumerate().rev();
        entries.find(|(_, it)| it.key.name == name || it.key.replaces == Some(name))
    };
    let Some((rank, network)) = winner("network") else { return Ok(()) };
    let is_flag = network.origin == Origin::Flag;
    let is_decisive = is_flag || spec.network == NO_NETWORK;
    let stands = |name| {
        winner(name).is_some_and(|(own_rank, it)| {
            !is_decisive || own_rank > rank || are_peers(&it.origin, &network.origin)
        })
    };
    let (has_list, has_secrets) = (stands("allow"), stands("secrets"));
    let (mut allow, mut secrets) = (BTreeSet::new(), BTreeSet::new());
    for item in spec.allow.drain(..).filter(|_| has_list) {
        match set_name(&item) {
            Some(name) => allow.extend(sets.get(name).ok_or_else(|| no_set(name, sets))?.clone()),
            None => drop(allow.insert(item)),
        }
    }
    secrets.extend(spec.secrets.drain(..).filter(|_| has_secrets));
    (spec.allow, spec.secrets) = (Vec::from_iter(allow), Vec::from_iter(secrets));
    if spec.allow.iter().chain(&spec.secrets).map(String::len).sum::<usize>() > MAX_BYTES {
        let hint = "cover a domain's hosts with one rule, such as *.example.com";
        return Err(invalid("`allow` and `secrets` are over 16 KiB together", hint));
    }
    if !has_list && !spec.has_rules() {
        return Ok(());
    }
    if is_flag && ![DEFAULT_NETWORK, NO_NETWORK].contains(&&*spec.network) {
        let message =
            format!("a sandbox with rules cannot have the network {}", quoted(&spec.network));
        return Err(invalid(message, "leave out --network, or else --allow and --secret"));
    }
    NO_NETWORK.clone_into(&mut spec.network);
    Ok(())
}

/// Whether neither wins over the other, whichever came later.
fn are_peers(one: &Origin, other: &Origin) -> bool {
    matches!((one, other), (Origin::Variable(_), Origin::Variable(_)))
        || one.to_string() == other.to_string()
}

fn no_set(name: &str, sets: &Sets) -> Error {
    let hint = match closest(name, sets.keys().map(String::as_str).chain([PUBLIC])) {
        Some(likely) => format!("did you mean `@{likely}`?"),
        None => "list its hosts under [allow_sets] in config.toml".to_owned(),
    };
    invalid(format!("there is no set of hosts called {}", quoted(name)), hint)
}
