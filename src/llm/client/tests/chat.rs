//! Tools over Chat Completions, as each compatible server has them.

use super::*;

const PATH: &str = r#"{"path":"a"}"#;

fn calling(fields: Value) -> Value {
    piece(json!({"tool_calls": [fields]}))
}

fn function(arguments: impl Into<Value>) -> Value {
    json!({"name": "read_file", "arguments": arguments.into()})
}

fn one_call() -> Value {
    calling(json!({"index": 0, "id": "c1", "function": function(PATH)}))
}

#[tokio::test]
async fn a_call_and_its_result_make_the_next_request() {
    let (turn, body) = replay("chat", stream("chat", "", &[call("c1", PATH)])).await;
    assert_eq!((&*turn.text, turn.calls), ("", vec![call("c1", PATH)]));
    let expected = json!({
        "model": "some/model", "stream": true, "stream_options": {"include_usage": true},
        "messages": [
            {"role": "system", "content": "be brief"},
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": null, "tool_calls": [
                {"id": "c1", "type": "function", "function": function(PATH)},
            ]},
            {"role": "tool", "tool_call_id": "c1", "content": "text"},
        ],
        "tools": [{"type": "function", "function": {
            "name": "read_file", "description": "Read a file", "parameters": parameters(),
        }}],
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn calls_are_put_together_however_they_are_streamed() {
    let other = r#"{"path":"b"}"#;
    let rest = |text: &str| json!({"name": null, "arguments": text});
    let message = json!({"choices": [{"message": {"content": null, "tool_calls": [
        {"id": "c1", "function": function(json!({"path": "a"}))},
        {"id": "c2", "function": function(other)},
    ]}}]});
    let pieces = |pieces: Value| {
        pieces
            .as_array()
            .unwrap()
            .iter()
            .cloned()
            .map(calling)
            .collect()
    };
    let cases: [(&str, Vec<Value>); 6] = [
        (
            "interleaved by index",
            pieces(json!([
                {"index": 0, "id": "c1", "function": function("")},
                {"index": 1, "id": "c2", "function": function("{\"path\"")},
                {"index": 0, "id": "", "function": rest(PATH)},
                {"index": 1, "id": null, "function": rest(":\"b\"}")},
            ])),
        ),
        (
            "no index",
            pieces(json!([
                {"id": "c1", "function": function("{\"path\"")},
                {"function": rest(":\"a\"}")},
                {"id": "c2", "function": function(other)},
            ])),
        ),
        (
            "one index for all",
            pieces(json!([
                {"index": 0, "id": "c1", "function": function(PATH)},
                {"index": 0, "id": "c2", "function": function(other)},
            ])),
        ),
        (
            "id and name repeated",
            pieces(json!([
                {"index": 3, "id": "c1", "function": function("{\"path\"")},
                {"index": 3, "id": "c1", "function": function(":\"a\"}")},
                {"index": 4, "id": "c2", "function": function(json!({"path": "b"}))},
            ])),
        ),
        ("a whole message", vec![message.clone()]),
        ("deltas, then the whole message", vec![one_call(), message]),
    ];
    for (case, mut events) in cases {
        events.push(finish("tool_calls"));
        let (turn, body) = replay("chat", Canned::events(&events)).await;
        assert_eq!(turn.calls, [call("c1", PATH), call("c2", other)], "{case}");
        let sent = &body["messages"][2]["tool_calls"][0];
        let expected = json!({"id": "c1", "type": "function", "function": function(PATH)});
        assert_eq!(*sent, expected, "{case}");
    }
}

#[tokio::test]
async fn reasoning_goes_back_as_it_came() {
    let text = |text: &str| json!({"type": "reasoning.text", "index": 0, "text": text});
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "xyz"});
    let signed = json!({"type": "reasoning.text", "index": 0, "signature": "sig"});
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]});
    for (field, pieces, replayed, shown) in [
        // DeepSeek, Kimi and llama.cpp.
        (
            "reasoning_content",
            json!(["h", "m", "m", null]),
            json!("hmm"),
            "hmm",
        ),
        ("reasoning_content", json!(["", null]), json!(""), ""),
        // Ollama and vLLM.
        ("reasoning", json!(["h", "m"]), json!("hm"), "hm"),
        // MiniMax.
        (
            "content",
            json!(["<thi", "nk>hm</think>\n"]),
            json!("<think>hm</think>\n"),
            "hm",
        ),
        // OpenRouter.
        (
            "reasoning_details",
            json!([[text("h")], [text("m")], [signed], [sealed], [sealed]]),
            json!([{"type": "reasoning.text", "index": 0, "text": "hm", "signature": "sig"}, sealed, sealed]),
            "hm",
        ),
        // Mistral.
        ("content", json!([[thinking]]), json!([thinking]), ""),
        (
            "yet_to_be_invented",
            json!([{"a": "x"}, {"a": "x", "b": [1]}]),
            json!({"a": "x", "b": [1]}),
            "",
        ),
    ] {
        let pieces = pieces.as_array().unwrap().iter();
        let mut events: Vec<_> = pieces.map(|part| piece(json!({field: part}))).collect();
        events.extend([one_call(), finish("tool_calls")]);
        let (turn, body) = replay("chat", Canned::events(&events)).await;
        assert_eq!(body["messages"][2][field], replayed, "{field}");
        assert_eq!((&*turn.text, &*turn.reasoning), ("", shown), "{field}");
    }
}

#[tokio::test]
async fn geminis_signature_stays_on_its_call() {
    let signature = json!({"google": {"thought_signature": "sig"}});
    let signed = json!({"id": "c1", "function": function(PATH), "extra_content": signature});
    for reply in [
        whole(json!({"choices": [{"message": {"tool_calls": [signed]}}]})),
        Canned::events(&[calling(signed), finish("stop")]),
        Canned::events(&[
            one_call(),
            calling(json!({"index": 0, "extra_content": signature})),
            finish("stop"),
        ]),
    ] {
        let (_, body) = replay("chat", reply).await;
        assert_eq!(
            body["messages"][2]["tool_calls"][0]["extra_content"],
            signature
        );
    }
}

#[tokio::test]
async fn another_models_turn_gets_the_stand_in_that_a_server_demands() {
    let foreign = Said {
        calls: vec![call("c1", PATH)],
        ..Said::default()
    };
    let talk = answered(opening(), &foreign, "text");
    let signature = "/tool_calls/0/extra_content/google/thought_signature";
    for (provider, place, complaint) in [
        (
            "deepseek",
            "/reasoning_content",
            "The `reasoning_content` must be passed back to the API.",
        ),
        (
            "kimi",
            "/reasoning_content",
            "reasoning_content is missing in assistant tool call message",
        ),
        (
            "gemini",
            signature,
            "Function call is missing a thought_signature",
        ),
    ] {
        let server = Server::start(move |seen| match seen.body["messages"][2].pointer(place) {
            Some(Value::String(text)) if !text.is_empty() => Canned::says("done"),
            _ => Canned::error(400, complaint),
        })
        .await;
        // With a preset the quirk is known up front. Behind a gateway it is learned from a rejected request.
        for (model, requests) in [(preset(&server, provider), 1), (server.model(), 1 + 2)] {
            assert_eq!(said(&model, &talk).await.text, "done");
            assert_eq!(server.seen().len(), requests, "{provider}");
        }
    }
}

#[tokio::test]
async fn cached_tokens_are_read_under_each_name() {
    for (extra, expected) in [
        (
            json!({"prompt_tokens_details": {"cached_tokens": 60}}),
            tokens(100, 5, 60, 0),
        ),
        (
            json!({"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 36}),
            tokens(100, 5, 64, 0),
        ),
        (
            json!({"cached_tokens": 32, "prompt_tokens_details": null}),
            tokens(100, 5, 32, 0),
        ),
        (
            json!({"prompt_tokens_details": {"cached_tokens": 1, "cache_write_tokens": 90}}),
            tokens(100, 5, 1, 90),
        ),
        // Gemini leaves its reasoning out of the completion.
        (json!({"total_tokens": 145}), tokens(100, 45, 0, 0)),
    ] {
        let mut usage = extra;
        (usage["prompt_tokens"], usage["completion_tokens"]) = (100.into(), 5.into());
        let events = [
            delta("a"),
            finish("stop"),
            json!({"choices": [], "usage": usage}),
        ];
        let server = Server::script([Canned::events(&events)]).await;
        assert_eq!(converse(&server.model(), &opening()).await.1, [expected]);
    }
}

#[tokio::test]
async fn a_model_that_wants_responses_for_its_tools_gets_it() {
    let complaint = || {
        Canned::error(
            400,
            "Function tools with reasoning_effort are not supported for m",
        )
    };
    let server = Server::start(move |seen| match (&*seen.path, seen.body.get("tools")) {
        ("/responses", _) => stream("responses", "with tools", &[]),
        (_, Some(_)) => complaint(),
        (_, None) => Canned::says("without"),
    })
    .await;
    let gateway = preset(&server, "openai");
    for _ in 0..2 {
        assert_eq!(said(&gateway, &opening()).await.text, "with tools");
    }
    assert_eq!(ask(&gateway, Shape::Text).await.0, Ok("without".into()));
    let paths: Vec<_> = server.seen().into_iter().map(|seen| seen.path).collect();
    assert_eq!(
        paths,
        [
            "/chat/completions",
            "/responses",
            "/responses",
            "/chat/completions"
        ]
    );

    // The operator insists on Chat Completions, or the gateway has nothing else.
    for (api, requests) in [(Some("chat"), 1), (None, 2)] {
        let server = Server::script([complaint(), Canned::raw(404, "")]).await;
        let choice = ModelChoice {
            api: api.map(Into::into),
            ..server.choice()
        };
        let failure = converse(&hurried(&choice, &env(&[])), &opening()).await.0;
        let text = verdict(failure.unwrap_err());
        assert!(
            text.starts_with("worker") && text.contains("--api responses"),
            "{text}"
        );
        assert_eq!(server.seen().len(), requests);
    }
}
