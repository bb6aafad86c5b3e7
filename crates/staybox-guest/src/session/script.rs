//! The shell code that restores a session, and lists it at the end.
//!
//! It must work after any script. So it calls nothing that an alias, a function or `PATH` could
//! replace, and sends its own output, and its trace, nowhere. Its variables are `__` and a digit.

use super::shell::{Dialect, Key, OPTIONS, Value};
use super::state::{Context, State};
use crate::command::Frame;

const QUIET: &str = ">/dev/null 2>&1";

/// After `exit` in a function, its locals and its callers' are still in sight. They are the
/// variables that an assignment to the global does not change. Nothing of the script runs later.
const NAME_THE_LOCALS: &str = r#"[[ $FUNCNAME ]]&&{
    \builtin eval '\builtin set --' '"${!'{{a..z},{A..Z},_}'@}"'
    for __2;do
        \builtin declare -g "$__2=-$$";[[ ${!__2} == -$$ ]]||\builtin echo local "$__2"
    done;}"#;

impl Dialect {
    /// Runs the code in `__3`, which unsets that, so that it runs once.
    fn list_once(self) -> &'static str {
        match self {
            Self::Bash => r#"\unset -f builtin;\builtin eval "${__3-}""#,
            Self::Sh => r#"\eval "${__3-}""#,
        }
    }

    fn list(self, path: &str) -> String {
        match self {
            Self::Bash => format!(
                r"\builtin trap - DEBUG ERR RETURN;\builtin set -B +euxv +o posix
                \builtin unset __0 __3;\builtin trap '' XFSZ
                {{ \builtin declare -p;\builtin alias -p;\builtin shopt -p {}
                {NAME_THE_LOCALS}
                \builtin echo functions&&\builtin declare -f&&\builtin echo end;}} >|{path}",
                OPTIONS.join(" ")
            ),
            Self::Sh => format!(
                r"\set +euxv
                \unset __0 __3;\unset -f echo;\trap '' XFSZ
                {{ \export -p&&\echo functions&&\echo end;}} >|{path}"
            ),
        }
    }
}

/// What goes around the script. The listing is called for after it as well as by a trap, since the
/// script may set a trap of its own.
pub fn frame(dialect: Dialect, path: &str) -> Frame {
    let (before, builtin) = match dialect {
        Dialect::Bash => (format!(r#"IFS= read -rd '' __2 <{path};eval "$__2""#), "builtin "),
        Dialect::Sh => (format!(". {path}"), ""),
    };
    Frame {
        before: format!("{before} {QUIET};{builtin}"),
        after: format!(r#";{{ __4=$?;{};}} {QUIET};{builtin}exit "$__4""#, dialect.list_once()),
    }
}

/// The code that turns a new shell into the session's.
pub fn restore(state: &State, context: &Context, path: &str) -> Vec<u8> {
    let dialect = context.dialect;
    let mut code = Vec::new();
    let mut line = |parts: &[&[u8]]| code.extend(parts.concat().into_iter().chain([b'\n']));
    line(&[b"unset __2;__3=", &quoted(dialect.list(path).as_bytes())]);
    let trap = format!("{{ {};}} {QUIET}", dialect.list_once());
    line(&[b"trap ", &quoted(trap.as_bytes()), b" EXIT"]);
    for (key, value) in state.changes(context) {
        match (key, value) {
            (Key::Variable(name), None) => line(&[b"unset -v ", name]),
            (Key::Variable(name), Some(Value { bytes, .. })) if dialect == Dialect::Sh => {
                line(&[b"export ", name, b"=", &quoted(&bytes)]);
            }
            (Key::Variable(name), Some(value)) => {
                let text = if value.is_array() { value.bytes } else { quoted(&value.bytes) };
                let flags = if value.flags.is_empty() { "-" } else { &value.flags };
                line(&[
                    b"unset -v ",
                    name,
                    b";declare -",
                    flags.as_bytes(),
                    b" ",
                    name,
                    b"=",
                    &text,
                ]);
            }
            (Key::Alias(name), Some(Value { bytes, .. })) => {
                line(&[b"alias -- ", &quoted(name), b"=", &quoted(&bytes)]);
            }
            (Key::Alias(_), None) => {}
        }
    }
    if dialect == Dialect::Bash {
        // Functions come last, as they may replace builtins; but before aliases take effect, as
        // their text has been expanded once already.
        line(&[b"shopt -s extglob\neval ", &quoted(&state.functions)]);
        line(&[b"builtin shopt -u extglob"]);
        line(&[b"builtin shopt -s expand_aliases ", state.options.join(" ").as_bytes()]);
    }
    code
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let pieces: Vec<_> = text.split(|&byte| byte == b'\'').collect();
    [b"'", pieces.join(&br"'\''"[..]).as_slice(), b"'"].concat()
}
