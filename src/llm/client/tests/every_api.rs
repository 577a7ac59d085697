//! What holds in all three APIs, and between them.

use super::*;
use crate::llm::client::reply::{list, string};

/// A request's history, one line for each part. Panics on a history that no server would accept.
fn outline(api: &str, body: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    let call = |id: &Value, name: &Value, arguments: &Value| {
        let parsed = serde_json::from_str(string(arguments)).unwrap_or(arguments.clone());
        assert!(
            parsed.is_object() && arguments.is_object() == (api == "messages"),
            "{arguments}"
        );
        format!("call {} {} {parsed}", string(id), string(name))
    };
    let result = |id: &Value, text: &Value| format!("result {} {}", string(id), string(text));
    let entries = list(
        &body[if api == "responses" {
            "input"
        } else {
            "messages"
        }],
    );
    for (at, entry) in entries.iter().enumerate() {
        let (role, content) = (string(&entry["role"]), &entry["content"]);
        assert!(
            api != "messages" || role == ["user", "assistant"][at % 2],
            "{body}"
        );
        match (role, string(&entry["type"])) {
            ("system", _) => {}
            ("tool", _) => lines.push(result(&entry["tool_call_id"], content)),
            (_, "function_call") => {
                lines.push(call(&entry["call_id"], &entry["name"], &entry["arguments"]))
            }
            (_, "function_call_output") => lines.push(result(&entry["call_id"], &entry["output"])),
            _ => lines.extend(content.as_str().map(|text| format!("{role} {text}"))),
        }
        lines.extend(
            list(content)
                .iter()
                .map(|part| match string(&part["type"]) {
                    "tool_use" => call(&part["id"], &part["name"], &part["input"]),
                    "tool_result" => result(&part["tool_use_id"], &part["content"]),
                    _ => format!("{role} {}", string(&part["text"])),
                }),
        );
        let calls = list(&entry["tool_calls"]).iter();
        lines.extend(calls.map(|c| {
            call(
                &c["id"],
                &c["function"]["name"],
                &c["function"]["arguments"],
            )
        }));
    }
    lines
}

#[tokio::test]
async fn a_bad_call_reaches_the_caller_as_written_and_goes_back_repaired() {
    let stray = ToolCall {
        name: "multi.use".into(),
        ..call("c4", "{}")
    };
    let calls = [
        call("c1", "{\"path\": "),
        call("c2", "[1]"),
        call("c3", ""),
        stray.clone(),
    ];
    for api in APIS {
        let (turn, body) = replay(api, stream(api, "so", &calls)).await;
        assert_eq!(
            turn.calls,
            [
                calls[0].clone(),
                calls[1].clone(),
                call("c3", "{}"),
                stray.clone()
            ]
        );
        let expected = [
            r#"call c1 read_file {"invalid_json":"{\"path\": "}"#,
            r#"call c2 read_file {"invalid_json":"[1]"}"#,
            "call c3 read_file {}",
            "call c4 multi_use {}",
        ];
        assert_eq!(outline(api, &body)[2..6], expected, "{api}");
    }
}

#[tokio::test]
async fn missing_and_repeated_ids_are_replaced_on_both_sides() {
    for api in APIS {
        let calls = ["", "same", "same", ""].map(|id| call(id, "{}"));
        let (turn, body) = replay(api, stream(api, "so", &calls)).await;
        let ids: Vec<_> = turn.calls.iter().map(|call| &*call.id).collect();
        let distinct = std::collections::BTreeSet::from_iter(&ids);
        assert!(
            distinct.len() == 4 && !ids.contains(&"") && ids[1] == "same",
            "{ids:?}"
        );
        let calls = ids.iter().map(|id| format!("call {id} read_file {{}}"));
        let results = ids.iter().map(|id| format!("result {id} text"));
        assert_eq!(
            outline(api, &body)[2..],
            Vec::from_iter(calls.chain(results))
        );
    }
}

#[tokio::test]
async fn a_checkpoint_is_resumed_over_any_api_with_any_model() {
    let long = "x".repeat(41);
    let calls = ["functions.read_file:0", "ok", &long].map(|id| call(id, "{}"));
    for from in APIS {
        let server = Server::script([stream(from, "<think>private</think>so", &calls)]).await;
        let turn = said(&model(&server, from), &opening()).await;
        assert!(!turn.verbatim.to_string().contains("127.0.0.1"));
        let talk = answered(answered(opening(), &turn, "one"), &turn, "two");
        for to in APIS {
            let server = Server::script([stream(to, "done", &[])]).await;
            let mut choice = choice(&server, to);
            if to == from {
                choice.model = "another".into();
            }
            said(&hurried(&choice, &env(&[])), &talk).await;
            let mut expected = vec!["user hi".to_owned()];
            for (ids, result) in [
                (["call00001", "ok", "call00002"], "one"),
                (["call00003", "call00004", "call00005"], "two"),
            ] {
                expected.push("assistant so".into());
                expected.extend(ids.map(|id| format!("call {id} read_file {{}}")));
                expected.extend(ids.map(|id| format!("result {id} {result}")));
            }
            assert_eq!(
                outline(to, &server.seen()[0].body),
                expected,
                "{from} to {to}"
            );
        }
    }
}

#[tokio::test]
async fn a_trimmed_or_nudged_history_is_still_valid() {
    for api in APIS {
        let script = [
            stream(api, "so", &[call("c1", "{}"), call("c2", "{}")]),
            stream(api, "", &[]),
        ];
        let server = Server::script(script).await;
        let model = model(&server, api);
        let mut turn = said(&model, &opening()).await;
        turn.calls.pop();
        let mut talk = opening();
        talk.messages.push(Message::User("(turns dropped)".into()));
        let mut talk = answered(talk, &turn, " ");
        let silence = said(&model, &talk).await;
        assert_eq!((&*silence.text, silence.calls.len()), ("", 0));
        let unanswered = Said {
            calls: vec![call("c9", "{}")],
            ..Said::default()
        };
        talk.messages.extend([
            Message::Assistant(silence),
            Message::User("go on".into()),
            Message::Assistant(unanswered),
            Message::User("stop".into()),
        ]);
        talk.tools.clear();
        said(&model, &talk).await;
        let body = server.seen().remove(2).body;
        let expected = [
            "user hi\n\n(turns dropped)",
            "assistant so",
            "call c1 read_file {}",
            "result c1 (no output)",
            "user go on",
            "call c9 read_file {}",
            "result c9 (not run)",
            "user stop",
        ];
        assert_eq!(outline(api, &body), expected, "{api}");
        assert_eq!(body.get("tools"), None);
    }
}

#[tokio::test]
async fn a_json_shape_is_asked_for_and_given_up() {
    for (api, place, kinds) in [
        (
            "responses",
            "/text/format/type",
            json!(["json_schema", "json_object", null]),
        ),
        (
            "messages",
            "/output_config/format/type",
            json!(["json_schema", null]),
        ),
    ] {
        let server = Server::start(move |seen| match seen.body.pointer(place) {
            Some(_) => Canned::error(400, "unavailable"),
            None => stream(api, "{}", &[]),
        })
        .await;
        let outcome = ask(&model(&server, api), Shape::Json(Some(parameters()))).await;
        assert_eq!(outcome, (Ok("{}".into()), vec![PAID]));
        let sent = server
            .seen()
            .into_iter()
            .map(|seen| json!(seen.body.pointer(place)));
        assert_eq!(sent.collect::<Value>(), kinds);
    }
}

#[tokio::test]
async fn extra_fields_reach_every_request_and_take_the_blame() {
    let extra =
        json!({"thinking": {"type": "disabled"}, "tool_choice": "auto", "stream_options": null});
    for api in APIS {
        let fine = stream(api, "a", &[]);
        let server = Server::script([
            fine.clone(),
            fine,
            Canned::error(400, "no such tool_choice"),
        ])
        .await;
        let model = with_extra(choice(&server, api), extra.clone());
        said(&model, &opening()).await;
        ask(&model, Shape::Text).await.0.unwrap();
        for (seen, has_tools) in server.seen().iter().zip([true, false]) {
            assert_eq!(seen.body["thinking"], extra["thinking"]);
            assert_eq!(seen.body.get("tool_choice").is_some(), has_tools);
            assert!(
                seen.body
                    .get("stream_options")
                    .or(seen.body.get("temperature"))
                    .is_none()
            );
        }
        let text = verdict(converse(&model, &opening()).await.0.unwrap_err());
        assert!(
            text.starts_with("worker") && text.contains("extra_body"),
            "{text}"
        );
    }
}

#[cfg(feature = "embedded")]
#[tokio::test]
async fn the_embedded_model_has_no_tools() {
    let choice = ModelChoice {
        model: "embedded".into(),
        ..ModelChoice::default()
    };
    let home = tempfile::tempdir().unwrap();
    let model = hurried(&choice, &env(&[("HF_HOME", home.path().to_str().unwrap())]));
    let text = verdict(converse(&model, &opening()).await.0.unwrap_err());
    assert!(
        text.starts_with("worker") && text.contains("drop --tools"),
        "{text}"
    );
}
