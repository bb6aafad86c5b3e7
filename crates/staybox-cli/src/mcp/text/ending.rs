//! Says how a command ended.

use staybox::Exit;

/// In a few words.
pub fn ending(exit: Exit) -> String {
    let why = match exit.signal {
        _ if exit.timed_out => ", timed out".to_owned(),
        _ if exit.out_of_memory => ", killed for lack of memory".to_owned(),
        Some(signal) => format!(", ended by signal {signal}"),
        None => String::new(),
    };
    format!("exit status {}{why}", exit.code)
}
