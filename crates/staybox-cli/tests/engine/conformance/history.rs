//! `staybox history`

use serde_json::json;

use crate::support::*;

#[test]
fn history_has_each_command_and_no_variable() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    assert_eq!(fx.staybox(["run", "-c", "exit 3"]).outcome().code, 3);
    fx.staybox(["run", "-e", "TOKEN=hunter22", "--user=root", "echo", "a b"]).succeeds();
    let history = fx.staybox(["history", "--json"]).json();
    let columns = ["command", "user", "exit_code"].map(|key| column(&history, key));
    assert_eq!(columns, [json!(["exit 3", "echo 'a b'"]), json!([null, "root"]), json!([3, 0])]);
    assert!(history[0]["millis"].is_u64() && !history.to_string().contains("hunter22"));
    fx.staybox(["rm", "--purge"]).succeeds();
    assert_eq!(fx.staybox(["history", "--json"]).json(), json!([]));
}
