//! A minimal MCP host, which starts `gitcrew mcp` and sends it requests.

use std::io::{PipeWriter, Write};

use serde_json::{Value, json};

use crate::support::{Process, Ran, World, assert_has, until};

pub(crate) struct Host {
    pub(crate) server: Process,
    stdin: PipeWriter,
    requests: u64,
}

impl Host {
    /// A server that has been sent nothing. Its state folder is `state-host`.
    pub(crate) fn start(world: &World, flags: &[&str]) -> Self {
        let mut command = world.gitcrew(&[&["mcp"], flags].concat());
        command.env("GITCREW_HOME", world.path("state-host"));
        let (reader, stdin) = std::io::pipe().unwrap();
        Self {
            server: Process::start_with_stdin(&mut command, reader),
            stdin,
            requests: 0,
        }
    }

    /// A server that has completed the `initialize` handshake of the 2025 protocol.
    pub(crate) fn greet(world: &World, flags: &[&str]) -> Self {
        let mut host = Self::start(world, flags);
        let client = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let reply = host.request("initialize", hello);
        assert_eq!(reply["result"]["protocolVersion"], "2025-11-25", "{reply}");
        host.line(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        host
    }

    pub(crate) fn line(&mut self, line: impl ToString) {
        (self.stdin.write_all((line.to_string() + "\n").as_bytes())).unwrap();
    }

    /// Returns the request's id.
    pub(crate) fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        let id = self.requests;
        self.line(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        id
    }

    /// Waits for the reply to request `id`. Every complete line on stdout must be a JSON-RPC message.
    pub(crate) fn reply(&mut self, id: u64) -> Value {
        until("the server replies", || {
            let (is_running, stdout) = (self.server.is_running(), self.server.stdout());
            let lines = stdout.split_inclusive('\n').filter(|it| it.ends_with('\n'));
            let mut messages = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
            let reply = messages.find(|message| message["id"] == id);
            assert!(is_running || reply.is_some(), "the server has exited");
            reply
        })
    }

    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    pub(crate) fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The reply to a call that must succeed. The reply must also be small enough for a model's context.
    #[track_caller]
    pub(crate) fn answer(&mut self, id: u64) -> Value {
        let reply = self.reply(id);
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        let text = reply["result"]["content"][0]["text"].as_str().unwrap();
        assert!(text.len() < 56 * 1024, "a reply of {} bytes", text.len());
        serde_json::from_str(text).unwrap()
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.answer(id)
    }

    /// Asserts that the call returns a tool error for the model, which contains all the `parts`.
    #[track_caller]
    pub(crate) fn refused(&mut self, tool: &str, arguments: Value, parts: &[&str]) {
        let id = self.begin(tool, arguments);
        let reply = self.reply(id);
        assert_eq!(reply["result"]["isError"], true, "{reply}");
        let text = reply["result"]["content"][0]["text"].as_str().unwrap();
        assert_has(text, parts);
    }

    /// Claims the task, and returns the claim's token.
    #[track_caller]
    pub(crate) fn claim(&mut self, id: &str) -> Value {
        self.call("claim_task", json!({"id": id}))["token"].clone()
    }

    /// Ends the server's stdin, and waits for it to exit.
    pub(crate) fn leave(self) -> Ran {
        drop(self.stdin);
        self.server.wait()
    }

    /// Signals the server with its stdin still open, and waits for it to exit.
    pub(crate) fn stop(self, signal: i32) -> Ran {
        self.server.signal(signal);
        self.server.wait()
    }
}
