//! The MCP server's tools, from one connection to the next.

use serde_json::json;

use crate::support::*;

#[test]
fn a_new_connection_finds_the_files_and_jobs_but_has_its_own_shell() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let mut first = Mcp::connect(&mut fx.staybox(["mcp"]));
    assert!(first.call("status", json!({})).contains("has no container"));
    assert_eq!(fx.containers(), []);

    let script = "echo \"up in $PWD for $WHO\"\nexec httpd -f -p 8000\n";
    first.call("write_file", json!({"path": "site/serve", "content": script}));
    first.sh("cd site; export WHO=first; echo hello > index.html");
    first.call("run", json!({"command": "export WHO=named", "session": "kept"}));
    let started = first.call("run", json!({"command": "sh serve", "background": true}));
    assert!(started.starts_with("Started job 1."), "{started}");
    assert_eq!(first.server.finish().code, 0);

    let mut second = Mcp::connect(&mut fx.staybox(["mcp"]));
    let status = second.call("status", json!({}));
    assert!(status.ends_with("jobs: 1\n  job 1 (running): sh serve\n"), "{status}");
    assert_eq!(second.sh("echo $PWD $WHO"), "/workspace");
    let named = second.call("run", json!({"command": "echo $WHO; exit 3", "session": "kept"}));
    assert_eq!(named, "named\n[exit status 3]");

    let exposed = second.call("expose_port", json!({"port": 8000}));
    assert_eq!(second.call("expose_port", json!({"port": 8000})), exposed);
    eventually("the page is served", || fetch(&exposed).ends_with("\r\n\r\nhello\n"));
    assert!(
        second
            .call("job_output", json!({"job": 1}))
            .starts_with("up in /workspace/site for first\n[Job 1: running. Next offset: 32.]")
    );

    assert_eq!(second.call("job_kill", json!({"job": 1})), "Job 1: killed.");
    let rest = second.call("job_output", json!({"job": 1, "offset": 26}));
    assert_eq!(rest, "first\n[Job 1: killed. Next offset: 32.]");
    assert!(second.refusal("job_kill", json!({"job": 2})).contains("`status` lists the jobs"));
    assert_eq!(fetch(&exposed), "");
}
