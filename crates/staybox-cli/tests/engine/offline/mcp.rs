//! What the MCP server does before it needs an engine.

use std::io::Write;

use serde_json::json;

use crate::support::*;

#[test]
fn the_tools_are_described_and_annotated() {
    let fx = Fixture::offline();
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp"]));
    let id = mcp.request("tools/list", json!({}));
    let response = mcp.response(id);
    let summary = |tool: &serde_json::Value| {
        assert!(tool["description"].is_string() && tool["title"].is_string(), "{tool}");
        assert_eq!(tool["inputSchema"]["additionalProperties"], false, "{tool}");
        let properties = tool["inputSchema"]["properties"].as_object().unwrap();
        let is_plain =
            |it: &serde_json::Value| it["type"].is_string() && it["description"].is_string();
        assert!(properties.values().all(is_plain), "{tool}");
        let mut arguments: Vec<_> = properties.keys().map(String::as_str).collect();
        arguments.sort_unstable();
        let effect =
            match (&tool["annotations"]["readOnlyHint"], &tool["annotations"]["destructiveHint"]) {
                (read_only, _) if read_only == true => "reads",
                (_, destructive) if destructive.as_bool().unwrap() => "destroys",
                _ => "adds",
            };
        format!("{}({}) {effect}", tool["name"].as_str().unwrap(), arguments.join(" "))
    };
    let tools: Vec<_> =
        response["result"]["tools"].as_array().unwrap().iter().map(summary).collect();
    let expected = [
        "diff(name system) reads",
        "edit_file(new_string old_string path replace_all) destroys",
        "expose_port(port) adds",
        "job_kill(job) destroys",
        "job_output(job offset wait wait_for_port wait_for_text) reads",
        "job_send(eof job text wait wait_for_text) destroys",
        "read_file(end_line path start_line) reads",
        "reset() destroys",
        "restore(name) destroys",
        "run(background command session stdin terminal timeout) destroys",
        "snapshot(name) adds",
        "status() reads",
        "write_file(content path) destroys",
    ];
    assert_eq!(tools, expected);
}

#[test]
fn bad_calls_are_refused_with_a_reason_and_the_server_goes_on() {
    let fx = Fixture::offline();
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp"]));
    let calls = [
        ("run", json!({"command": "true", "task": "other"}), "unknown field `task`"),
        ("run", json!({"command": "true", "image": "other"}), "unknown field `image`"),
        ("reset", json!({"purge": true}), "unknown field `purge`"),
        ("run", json!({}), "missing field `command`"),
        ("run", json!({"command": "true", "timeout": -1}), "cannot be -1"),
        ("run", json!({"command": "true", "timeout": 1e300}), "cannot be 1e300"),
        ("run", json!({"command": "true", "timeout": 0}), "more than 0"),
        ("job_send", json!({"job": 1}), "`text`, `eof` or both"),
        ("job_output", json!({"job": 1, "wait_for_text": "x", "wait_for_port": 1}), "not both"),
        ("expose_port", json!({"port": 70_000}), "70000"),
        ("read_file", json!({"path": "f", "start_line": 5, "end_line": 2}), "before line 5"),
        ("write_file", json!({"path": "~/f", "content": ""}), "not expanded"),
        ("run", json!({"command": "true"}), "cannot reach the engine"),
        ("status", json!({}), "\nhint: "),
    ];
    for (tool, arguments, reason) in calls {
        let refusal = mcp.refusal(tool, arguments);
        assert!(refusal.contains(reason), "{refusal}");
    }
    let id = mcp.begin("purge", json!({}));
    assert_eq!(mcp.response(id)["error"]["code"], -32602);
    assert_eq!(mcp.server.finish().code, 0);
}

#[test]
fn a_client_that_leaves_before_the_handshake_is_no_failure() {
    assert_eq!(Fixture::offline().staybox(["mcp"]).succeeds(), "");
}

#[test]
fn a_request_that_is_too_large_is_answered_wherever_its_id_stands() {
    let fx = Fixture::offline();
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp"]));
    let content = "x".repeat(17 << 20);
    let params = format!(r#"{{"name":"write_file","arguments":{{"content":"{content}"}}}}"#);
    let lines = [
        format!(r#"{{"jsonrpc":"2.0","id":101,"method":"tools/call","params":{params}}}"#),
        content.clone(),
        format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":102}}"#),
    ];
    for line in lines {
        writeln!(mcp.server.stdin.as_mut().unwrap(), "{line}").unwrap();
    }
    for id in [101, 102] {
        let refusal = mcp.result(id).unwrap_err();
        assert!(refusal.contains("16 MiB") && refusal.contains("in parts"), "{refusal}");
    }
    assert!(mcp.refusal("run", json!({})).contains("missing field"));
}

#[test]
fn no_reply_is_too_large_whatever_it_quotes() {
    let fx = Fixture::offline();
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp"]));
    let refusal = mcp.refusal("expose_port", json!({"port": "é".repeat(100_000)}));
    assert!(refusal.len() <= 30_000 && refusal.contains("expected u16"), "{}", refusal.len());
}
