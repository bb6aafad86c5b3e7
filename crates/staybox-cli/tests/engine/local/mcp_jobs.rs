//! The MCP server within its clients' minute, and jobs that take input.

use serde_json::json;

use crate::support::*;

fn job_in(reply: &str) -> u64 {
    let (_, rest) = reply.split_once("job ").expect(reply);
    rest.split([':', '.']).next().unwrap().parse().expect(reply)
}

/// It takes a minute, so all of its calls wait at once.
#[test]
fn a_slow_call_is_answered_in_time_unless_it_asks_for_more() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp"]));
    let mut limited = Mcp::connect(&mut fx.staybox(["mcp", "--timeout", "60"]));
    let deaf = job_in(&mcp.call("run", json!({"command": "sleep 1001", "stdin": true})));

    let gate = "until [ -e /tmp/go ]; do sleep 1; done";
    let slow =
        mcp.begin("run", json!({"command": format!("echo early; {gate}; cd /etc; echo late")}));
    let asked = mcp.begin("run", json!({"command": gate, "timeout": 600, "session": "other"}));
    let waiting = mcp.begin("job_output", json!({"job": deaf, "wait_for_text": "never"}));
    let stuck = mcp.begin("job_send", json!({"job": deaf, "text": "x".repeat(8 << 20)}));
    let doomed = limited.begin("run", json!({"command": "sleep 1002"}));

    let slow = mcp.result(slow).unwrap();
    assert!(slow.starts_with("early\n[Still running after "), "{slow}");
    assert!(mcp.result(waiting).unwrap().starts_with("[The text has not come.]\n"));
    assert!(mcp.result(stuck).unwrap_err().contains("given up after 56 s"));

    mcp.call("write_file", json!({"path": "/tmp/go", "content": ""}));
    assert_eq!(mcp.result(asked).unwrap(), "[exit status 0]");
    let job = job_in(&slow);
    let rest = mcp.call("job_output", json!({"job": job, "wait": 60}));
    assert_eq!(rest, format!("late\n[Job {job}: exit status 0. Next offset: 5.]"));
    assert_eq!(mcp.sh("pwd"), "/etc");

    let job = job_in(&limited.result(doomed).unwrap());
    let end = limited.call("job_output", json!({"job": job, "wait": 60}));
    assert!(end.contains("exit status 124, timed out"), "{end}");
}

#[test]
fn a_model_steps_through_a_debugger_and_waits_for_a_server() {
    let fx = Fixture::new();
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp"]));
    mcp.call("write_file", json!({"path": "app.py", "content": "x = 6 * 7\nprint(x)\n"}));
    for kind in ["stdin", "terminal"] {
        let job = job_in(&mcp.call("run", json!({"command": "python3 -m pdb app.py", kind: true})));
        let prompt = r"\(Pdb\) $";
        mcp.call("job_output", json!({"job": job, "wait_for_text": prompt}));
        let say = |text: &str, wait: &str| json!({"job": job, "text": text, "wait_for_text": wait});
        assert!(mcp.refusal("job_send", say("quit", "(")).contains("regular expression"));
        assert!(mcp.call("job_send", say("next", prompt)).contains("-> print(x)"));
        let answer = mcp.call("job_send", say("p x", prompt));
        assert!(answer.contains("42\n(Pdb)") && !answer.contains("print(x)"), "{answer}");
        mcp.call("job_kill", json!({"job": job}));
        assert!(mcp.refusal("job_send", say("next", prompt)).contains("is over"));
    }

    let job = job_in(&mcp.call("run", json!({"command": "wc -c", "stdin": true})));
    let count = mcp.call("job_send", json!({"job": job, "text": "abc", "eof": true, "wait": 60}));
    assert_eq!(count, format!("4\n[Job {job}: exit status 0. Next offset: 2.]"));

    let server = "read _; exec python3 -m http.server 8000";
    let job = job_in(&mcp.call("run", json!({"command": server, "stdin": true})));
    let wait = |seconds| json!({"job": job, "wait_for_port": 8000, "wait": seconds});
    assert!(mcp.call("job_output", wait(0)).contains("[Nothing listens on port 8000.]"));
    assert!(mcp.call("job_send", json!({"job": job, "text": ""})).starts_with("Sent."));
    assert!(mcp.call("job_output", wait(60)).contains("[Port 8000 is open.]"));
}

#[test]
fn each_of_more_calls_than_may_begin_at_once_gets_its_own_answer() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp"]));
    mcp.sh("true");
    let calls: Vec<_> =
        (0..200).map(|n| mcp.begin("run", json!({"command": format!("echo {n}")}))).collect();
    for (n, id) in calls.into_iter().enumerate() {
        assert_eq!(mcp.result(id).unwrap(), format!("{n}\n[exit status 0]"));
    }
}
