//! What a session holds, and how a command changes it. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::listing::{Listing, is_carried};
use super::secrets::Secrets;
use super::shell::{Dialect, Key, Value};
use crate::command::Environment;

/// How a session differs from a plain command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub directory: Option<Vec<u8>>,
    entries: BTreeMap<Key, Entry>,
    /// The shell options that are on.
    pub options: Vec<String>,
    /// As bash prints them.
    pub functions: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// With its secrets masked. Absent if the variable was unset.
    value: Option<Value>,
    /// The fingerprint of the value that the command was given for this name, and replaced.
    replaces: Option<u16>,
}

/// What one command brings to a session.
pub struct Context {
    pub dialect: Dialect,
    /// What it would have without the session.
    pub environment: Environment,
    pub secrets: Secrets,
}

impl State {
    /// What to set, or else to unset, for this command.
    pub fn changes(&self, context: &Context) -> Vec<(&Key, Option<Value>)> {
        let Context { dialect, secrets, .. } = context;
        let changes = self.entries.iter().filter_map(|(key, entry)| {
            // A given value wins, unless it is the very one that the session has replaced.
            let given = key.variable().and_then(|name| secrets.fingerprint(name));
            if given.is_some() && given != entry.replaces {
                return None;
            }
            let Some(value) = &entry.value else { return Some((key, None)) };
            let bytes = secrets.unmask(&value.bytes)?;
            (*dialect == Dialect::Bash || value.is_exported())
                .then(|| (key, Some(Value { flags: value.flags.clone(), bytes })))
        });
        changes.collect()
    }

    pub fn export_into(&self, environment: &mut Environment, context: &Context) {
        for (key, value) in self.changes(context) {
            match (key.variable(), value) {
                (Some(name), Some(value)) => drop(environment.insert(name.to_vec(), value.bytes)),
                (Some(name), None) => drop(environment.remove(name)),
                (None, _) => {}
            }
        }
    }

    /// The session after a shell that began in it, and ended as listed.
    pub fn after(&self, listing: Listing, context: &Context) -> Self {
        let Context { dialect, environment, secrets } = context;
        let exported = |bytes: &Vec<u8>| Value { flags: "x".into(), bytes: bytes.clone() };
        let plain: BTreeMap<_, _> = environment
            .iter()
            .filter(|(name, _)| is_carried(name, true))
            .map(|(name, bytes)| (Key::Variable(name.clone()), exported(bytes)))
            .collect();
        let changes = BTreeMap::from_iter(self.changes(context));

        let mut next = self.clone();
        let keys = plain.keys().chain(changes.keys().copied()).chain(listing.values.keys());
        for key in BTreeSet::from_iter(keys) {
            let before = changes.get(key).map_or(plain.get(key), Option::as_ref);
            let now = listing.values.get(key);
            if now == before || listing.locals.contains(key) {
                continue;
            }
            let given = key.variable().and_then(|name| secrets.get(name));
            if now == plain.get(key) || now.is_some_and(|it| Some(&it.bytes[..]) == given) {
                next.entries.remove(key);
            } else {
                let value =
                    now.map(|it| Value { flags: it.flags.clone(), bytes: secrets.mask(&it.bytes) });
                let replaces = key.variable().and_then(|name| secrets.fingerprint(name));
                next.entries.insert(key.clone(), Entry { value, replaces });
            }
        }
        next.directory = listing.directory.or(next.directory);
        if *dialect == Dialect::Bash {
            (next.options, next.functions) = (listing.options, listing.functions);
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use staybox_protocol::encode;

    use super::*;

    type Pairs<'a> = &'a [(&'a str, &'a str)];

    fn environment(pairs: Pairs) -> Environment {
        pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    fn giving(given: Pairs) -> Context {
        let environment = environment(given);
        let secrets = Secrets::new(&Vec::from_iter(environment.clone()), |it| it == "/workspace");
        Context { dialect: Dialect::Bash, environment, secrets }
    }

    fn after(state: &State, given: Pairs, ends_with: Pairs) -> State {
        let lines = ends_with.iter().map(|(name, value)| format!("export {name}='{value}'\n"));
        let (text, context) = (lines.collect::<String>() + "functions\nend\n", giving(given));
        state.after(Listing::parse(text.as_bytes(), &context.secrets).unwrap(), &context)
    }

    #[track_caller]
    fn assert_gives(state: &State, given: Pairs, expected: Pairs) {
        let mut found = environment(given);
        state.export_into(&mut found, &giving(given));
        assert_eq!(found, environment(expected));
    }

    #[test]
    fn given_values_leave_no_trace() {
        let given = [("TOKEN", "hunter2hunter2"), ("PIN", "1")];
        assert_eq!(after(&State::default(), &given, &given), State::default());
    }

    #[test]
    fn a_copy_of_a_secret_is_there_only_while_the_secret_is() {
        let token = ("TOKEN", "hunter2hunter2");
        let state = after(&State::default(), &[token], &[token, ("AUTH", "a hunter2hunter2!")]);
        assert!(!String::from_utf8_lossy(&encode(&state)).contains("hunter2"));
        assert_gives(&state, &[], &[]);
        let state = after(&state, &[], &[]);
        assert_gives(&state, &[("TOKEN", "new")], &[("TOKEN", "new"), ("AUTH", "a new!")]);
    }

    #[test]
    fn short_values_and_paths_are_not_mistaken_for_copies() {
        let given = [("DEBUG", "1"), ("ROOT", "/workspace")];
        let own = ("BIN", "/workspace/1");
        let state = after(&State::default(), &given, &[given[0], given[1], own]);
        assert_gives(&state, &[], &[own]);
    }

    #[test]
    fn a_scripts_own_value_holds_until_another_is_given() {
        let state = after(&State::default(), &[("MODE", "a")], &[("MODE", "own")]);
        assert_gives(&state, &[], &[("MODE", "own")]);
        assert_gives(&state, &[("MODE", "a")], &[("MODE", "own")]);
        assert_gives(&state, &[("MODE", "b")], &[("MODE", "b")]);
        assert_eq!(after(&state, &[("MODE", "b")], &[("MODE", "b")]), state);
    }

    #[test]
    fn the_stored_form_keeps_its_bytes() {
        let state = after(&State::default(), &[], &[("A", "b"), ("PWD", "/")]);
        assert_eq!(encode(&state), b"\x01\x01/\x01\0\x01A\x01\x01x\x01b\0\0\0");
    }
}
