//! What `cp` refuses before it asks an engine for anything.

use crate::support::*;

#[test]
fn paths_that_cannot_be_meant_are_refused() {
    let cases = [
        ("a", "b", "both paths are on the host"),
        (":a", ":b", "both paths are in the sandbox"),
        ("missing", ":", "cannot read missing on the host"),
        (":a", "", "a path is empty"),
        (":a", "-", "tar streams"),
    ];
    for (source, destination, reason) in cases {
        let error = Fixture::offline().staybox(["cp", source, destination]).refuses();
        assert!(error.contains(reason), "{error}");
    }
}
