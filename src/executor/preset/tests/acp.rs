//! The Agent Client Protocol, against an agent's messages in memory.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::executor::preset::catalogue::Preset;
use crate::executor::preset::report::{Ending, Exit, Opening, Reader, Report};

struct Talk(Box<dyn Reader>, Report);

impl Talk {
    /// Goes as far as the request for a session.
    fn new(model: Option<&str>, is_sandboxed: bool) -> Self {
        let mut talk = Self((Preset::named("acp").unwrap().reader)(), Report::default());
        let opening = Opening {
            prompt: "Fix it.",
            folder: "/desk",
            model,
            is_sandboxed,
        };
        talk.0.begin(&opening, &mut talk.1);
        let asked = talk.hear(json!({"id": 1, "result": {"protocolVersion": 1}}));
        assert_eq!(asked["params"], json!({"cwd": "/desk", "mcpServers": []}));
        talk
    }

    fn prompted(is_sandboxed: bool) -> Self {
        let mut talk = Self::new(None, is_sandboxed);
        let asked = talk.hear(json!({"id": 2, "result": {"sessionId": "s"}}));
        assert_eq!(
            asked["params"]["prompt"],
            json!([{"type": "text", "text": "Fix it."}])
        );
        talk
    }

    /// Returns what is sent in reply.
    fn hear(&mut self, message: Value) -> Value {
        self.1.input.clear();
        self.0.line(&message.to_string(), &mut self.1);
        self.1
            .input
            .pop()
            .map_or(Value::Null, |line| line.parse().unwrap())
    }

    fn update(&mut self, session: &str, update: Value) {
        self.hear(
            json!({"method": "session/update", "params": {"sessionId": session, "update": update}}),
        );
    }

    fn says(&mut self, session: &str, text: &str) {
        self.update(session, json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}));
    }

    fn ends(&mut self, message: Value) -> Ending {
        self.hear(message);
        assert!(self.1.is_over);
        let exit = Exit {
            code: None,
            stderr: "",
            now: Timestamp::UNIX_EPOCH,
        };
        self.0.end(&exit, &mut self.1).unwrap()
    }
}

#[test]
fn the_answer_is_what_was_said_after_the_last_tool_call() {
    let mut talk = Talk::prompted(true);
    talk.says("s", "Looking.");
    talk.update(
        "s",
        json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "Run", "kind": "execute"}),
    );
    let content = json!([{"type": "content", "content": {"type": "text", "text": "a.txt"}}]);
    talk.update("s", json!({"sessionUpdate": "tool_call_update", "toolCallId": "t", "status": "completed", "rawInput": {"command": "ls"}, "content": content}));
    talk.update("s", json!({"sessionUpdate": "a_kind_of_next_year"}));
    talk.says("s", "Fix");
    talk.says("a subagent", "Mine.");
    talk.says("s", "ed.");
    talk.update("s", json!({"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": {"amount": 0.25, "currency": "USD"}}));
    assert_eq!(
        talk.hear(json!({"id": 3, "method": "fs/read_text_file", "params": {}}))["error"]["code"],
        -32601
    );
    assert_eq!(
        talk.ends(json!({"id": 3, "result": {"stopReason": "end_turn"}})),
        Ending::Answer("Fixed.".to_owned())
    );
    let said = Vec::from_iter(talk.1.entries.iter().map(|entry| entry.text.as_str()));
    assert_eq!(said, ["Looking.", r#"{"command":"ls"}"#, "a.txt", "Fixed."]);
    assert_eq!((f64::from(talk.1.usd), talk.1.is_known()), (0.25, true));
}

#[test]
fn only_a_turn_that_ended_by_itself_is_an_answer() {
    for reason in [
        "max_tokens",
        "max_turn_requests",
        "refusal",
        "cancelled",
        "unheard_of",
    ] {
        let mut talk = Talk::prompted(true);
        talk.says("s", "Half");
        let ending = talk.ends(json!({"id": 3, "result": {"stopReason": reason}}));
        assert!(
            matches!(&ending, Ending::Failed(why) if why.contains(reason)),
            "{ending:?}"
        );
    }
    let silent = Talk::prompted(true).ends(json!({"id": 3, "result": {"stopReason": "end_turn"}}));
    assert!(matches!(silent, Ending::Failed(_)));
    let logged_out = Talk::new(None, true)
        .ends(json!({"id": 2, "error": {"code": -32000, "message": "Log in"}}));
    assert!(matches!(logged_out, Ending::Denied(..)));
    let no_choice = Talk::new(Some("m"), true).ends(json!({"id": 2, "result": {"sessionId": "s"}}));
    assert!(matches!(no_choice, Ending::Denied(why, _) if why.contains("{model}")));
}

#[test]
fn in_a_plain_folder_only_its_own_files_may_be_touched() {
    for (is_sandboxed, kind, path, expected) in [
        (true, "execute", "/desk/a", "once"),
        (false, "edit", "/desk/a", "once"),
        (false, "edit", "/desk/../a", "no"),
        (false, "read", "/etc/passwd", "no"),
        (false, "execute", "/desk/a", "no"),
    ] {
        let options = [
            ("always", "allow_always"),
            ("no", "reject_once"),
            ("once", "allow_once"),
        ];
        let options = options.map(|(id, kind)| json!({"optionId": id, "name": id, "kind": kind}));
        let call = json!({"toolCallId": "t", "kind": kind, "locations": [{"path": path}]});
        let params = json!({"sessionId": "s", "toolCall": call, "options": options});
        let reply = Talk::prompted(is_sandboxed)
            .hear(json!({"id": "p", "method": "session/request_permission", "params": params}));
        assert_eq!(
            (&reply["id"], &reply["result"]["outcome"]["optionId"]),
            (&json!("p"), &json!(expected))
        );
    }
}
