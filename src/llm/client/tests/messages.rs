//! What is particular to the Messages API.

use super::*;

fn thinking_turn() -> Canned {
    Canned::events(&[
        start(json!({"input_tokens": 7})),
        json!({"type": "ping"}),
        block(
            0,
            json!({"type": "thinking", "thinking": "", "signature": ""}),
        ),
        more(0, json!({"type": "thinking_delta", "thinking": "h"})),
        more(0, json!({"type": "thinking_delta", "thinking": "m"})),
        more(0, json!({"type": "signature_delta", "signature": "sig"})),
        block(1, json!({"type": "redacted_thinking", "data": "xyz"})),
        block(2, json!({"type": "text", "text": "\n\n"})),
        block(3, json!({"type": "text", "text": "Loo"})),
        more(
            3,
            json!({"type": "citations_delta", "citation": {"cited_text": "q"}}),
        ),
        more(3, json!({"type": "text_delta", "text": "king."})),
        block(
            4,
            json!({"type": "tool_use", "id": "c1", "name": "read_file", "input": {}}),
        ),
        more(
            4,
            json!({"type": "input_json_delta", "partial_json": "{\"path\""}),
        ),
        more(
            4,
            json!({"type": "input_json_delta", "partial_json": ":\"a\"}"}),
        ),
        end("tool_use", json!({"output_tokens": 3})),
        json!({"type": "message_stop"}),
    ])
    .stall()
}

#[tokio::test]
async fn blocks_go_back_in_order_and_the_prompt_is_cached() {
    let blocks = json!([
        {"type": "thinking", "thinking": "hm", "signature": "sig"},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "Looking.", "citations": [{"cited_text": "q"}]},
        {"type": "tool_use", "id": "c1", "name": "read_file", "input": {"path": "a"}},
    ]);
    let unstreamed =
        whole(json!({"type": "message", "content": blocks, "stop_reason": "tool_use"}));
    for reply in [thinking_turn(), unstreamed] {
        let (turn, body) = replay("messages", reply).await;
        assert_eq!((&*turn.text, &*turn.reasoning), ("Looking.", "hm"));
        assert_eq!(turn.calls, [call("c1", r#"{"path":"a"}"#)]);
        let mark = json!({"type": "ephemeral"});
        let expected = json!({
            "model": "some/model", "max_tokens": 32_000, "stream": true,
            "system": [{"type": "text", "text": "be brief", "cache_control": mark}],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "hi", "cache_control": mark}]},
                {"role": "assistant", "content": blocks},
                {"role": "user", "content": [{
                    "type": "tool_result", "tool_use_id": "c1", "content": "text",
                    "is_error": false, "cache_control": mark,
                }]},
            ],
            "tools": [{"name": "read_file", "description": "Read a file", "input_schema": parameters()}],
        });
        assert_eq!(body, expected);
    }
}

#[tokio::test]
async fn the_key_goes_in_anthropics_header_and_one_prompt_is_not_cached() {
    let server = Server::script([stream("messages", "a", &[])]).await;
    let other = hurried(
        &choice(&server, "messages"),
        &env(&[("GITCREW_API_KEY", "k1")]),
    );
    for (model, bearer) in [
        (preset(&server, "anthropic"), None),
        (other, Some("Bearer k1")),
    ] {
        assert_eq!(ask(&model, Shape::Text).await, (Ok("a".into()), vec![PAID]));
        let seen = server.seen().pop().unwrap();
        let header = |name: &str| seen.headers.get(name).map(String::as_str);
        assert_eq!(seen.path, "/v1/messages");
        assert_eq!(
            [
                header("x-api-key"),
                header("anthropic-version"),
                header("authorization")
            ],
            [Some("k1"), Some("2023-06-01"), bearer]
        );
        assert!(!seen.body.to_string().contains("cache_control"));
    }
}

#[tokio::test]
async fn usage_is_the_last_total_of_all_three_kinds_of_input() {
    let first = json!({
        "input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30,
        "output_tokens": 1,
    });
    let begun = [start(first), block(0, json!({"type": "text", "text": "a"}))];
    let totals = [
        json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 4}}),
        end(
            "end_turn",
            json!({"input_tokens": 12, "cache_read_input_tokens": null, "output_tokens": 9}),
        ),
    ];
    let script = [
        Canned::events(&begun),
        Canned::events(&[begun, totals].concat()),
    ];
    let server = Server::script(script).await;
    let broken = Spent {
        output_tokens: None,
        ..tokens(240, 0, 200, 30)
    };
    let spent = converse(&model(&server, "messages"), &opening()).await.1;
    assert_eq!(spent, [broken, tokens(242, 9, 200, 30)]);
}

#[tokio::test]
async fn a_paused_turn_is_sent_back_and_kept_as_one() {
    let paused = Canned::events(&events("messages", "one", &[], Some("pause_turn")));
    let rest = stream("messages", "two", &[call("c1", "{}")]);
    let server = Server::script([paused.clone(), rest]).await;
    let anthropic = model(&server, "messages");
    let (turn, spent) = converse(&anthropic, &opening()).await;
    let turn = turn.unwrap();
    assert_eq!(
        (&*turn.text, turn.calls.len(), spent),
        ("one\n\ntwo", 1, vec![PAID; 2])
    );
    said(&anthropic, &answered(opening(), &turn, "text")).await;
    let sent = |at: usize| server.seen()[at].body["messages"][1]["content"].clone();
    assert_eq!(sent(1), json!([{"type": "text", "text": "one"}]));
    assert_eq!(sent(2).as_array().unwrap().len(), 3);

    let server = Server::script([paused]).await;
    let (turn, spent) = converse(&model(&server, "messages"), &opening()).await;
    assert!(verdict(turn.unwrap_err()).starts_with("task: the server paused"));
    assert_eq!(spent.len(), 9);
}

#[tokio::test]
async fn only_our_own_token_limit_is_lowered_to_fit() {
    let limits = async |most: u64, max_tokens, extra| {
        let server = Server::start(move |seen| match seen.body["max_tokens"].as_u64() {
            Some(limit) if limit <= most => stream("messages", "a", &[]),
            _ => Canned::error(400, "max_tokens: too many, which is the maximum allowed"),
        })
        .await;
        let model = with_extra(
            ModelChoice {
                max_tokens,
                ..choice(&server, "messages")
            },
            extra,
        );
        let is_ok = converse(&model, &opening()).await.0.is_ok();
        let sent = server
            .seen()
            .into_iter()
            .map(|seen| seen.body["max_tokens"].clone());
        (is_ok, sent.collect::<Value>())
    };
    assert_eq!(
        limits(8192, None, json!({})).await,
        (true, json!([32_000, 16_000, 8_000]))
    );
    assert_eq!(
        limits(10, None, json!({})).await,
        (false, json!([32_000, 16_000, 8_000, 4_000]))
    );
    assert_eq!(
        limits(8192, Some(9_000), json!({})).await,
        (false, json!([9_000]))
    );
    let thinking = json!({"thinking": {"type": "enabled", "budget_tokens": 32_000}});
    assert_eq!(
        limits(64_000, None, thinking).await,
        (true, json!([64_000]))
    );
}

#[tokio::test]
async fn what_the_server_will_not_take_back_is_left_out() {
    for (complaint, gone) in [
        (
            "Invalid `signature` in `thinking` block. It is bound to a different conversation",
            "\"sig\"",
        ),
        (
            "Expected `thinking` or `redacted_thinking`, but found `tool_use`",
            "adaptive",
        ),
        (
            "cache_control: Extra inputs are not permitted",
            "cache_control",
        ),
    ] {
        let script = [
            thinking_turn(),
            Canned::error(400, complaint),
            stream("messages", "done", &[]),
        ];
        let server = Server::script(script).await;
        let model = with_extra(
            choice(&server, "messages"),
            json!({"thinking": {"type": "adaptive"}}),
        );
        assert_sent_again_without(gone, &model, &server, complaint).await;
    }
}
