//! A bare MCP client, which shows the messages as they are.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use super::{Run, Running, patience};

pub struct Mcp {
    pub server: Running,
    /// The notifications so far.
    pub notifications: Vec<Value>,
    lines: Receiver<String>,
    /// Responses that came while another was awaited.
    early: Vec<Value>,
    last_id: u64,
}

impl Mcp {
    /// Starts a `staybox mcp` command, and shakes hands.
    #[track_caller]
    pub fn connect(command: &mut Command) -> Self {
        let mut server = command.start();
        let stdout = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        let mut client = Self { server, lines, notifications: vec![], early: vec![], last_id: 0 };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        });
        let id = client.request("initialize", hello);
        assert_eq!(client.response(id)["result"]["serverInfo"]["name"], "staybox");
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Waits for it. Anything on stdout that is not JSON-RPC fails the test.
    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        loop {
            if let Some(at) = self.early.iter().position(|message| message["id"] == id) {
                return self.early.remove(at);
            }
            let line = self.lines.recv_timeout(patience()).expect("a message from the server");
            let message: Value = serde_json::from_str(&line).expect(&line);
            assert_eq!(message["jsonrpc"], "2.0");
            let is_response = message.get("id").is_some();
            if is_response { &mut self.early } else { &mut self.notifications }.push(message);
        }
    }

    /// Calls a tool, asking for progress, and does not wait.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        let meta = json!({"progressToken": self.last_id + 1});
        self.request("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}))
    }

    /// The text of a call's result, or of its error.
    #[track_caller]
    pub fn result(&mut self, id: u64) -> Result<String, String> {
        let response = self.response(id);
        let blocks =
            response["result"]["content"].as_array().unwrap_or_else(|| panic!("{response}"));
        let texts: Vec<_> = blocks.iter().map(|block| block["text"].as_str().unwrap()).collect();
        let text = texts.join("\n");
        if response["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }

    /// A call that must succeed.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.begin(tool, arguments);
        self.result(id).unwrap()
    }

    /// A call that must fail.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.begin(tool, arguments);
        self.result(id).unwrap_err()
    }

    /// Runs a script that must exit with 0, and gives its trimmed output.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        let text = self.call("run", json!({"command": script}));
        text.strip_suffix("[exit status 0]").expect(&text).trim_end().to_owned()
    }

    fn send(&mut self, message: Value) {
        let line = format!("{message}\n");
        self.server.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }
}

/// What an HTTP server says at the address in `expose_port`'s reply; nothing if it is not there.
#[track_caller]
pub fn fetch(exposed: &str) -> String {
    let address = exposed.split(' ').find_map(|word| word.strip_prefix("http://")).unwrap();
    let mut page = String::new();
    let _ = TcpStream::connect(address).and_then(|mut server| {
        server.set_read_timeout(Some(patience()))?;
        server.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
        server.read_to_string(&mut page)
    });
    page
}
