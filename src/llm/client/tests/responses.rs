//! What is particular to the Responses API.

use super::*;

fn output() -> Value {
    json!([
        {
            "type": "reasoning", "id": "rs_1", "encrypted_content": "sealed",
            "summary": [{"type": "summary_text", "text": "hm"}],
        },
        {
            "type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary",
            "content": [{"type": "output_text", "text": "Looking.", "annotations": []}],
        },
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read_file", "arguments": "{}"},
    ])
}

fn completed(output: Value) -> Value {
    json!({"type": "response.completed", "response": {"status": "completed", "output": output}})
}

#[tokio::test]
async fn output_items_go_back_whole_with_nothing_stored() {
    let items = output().as_array().unwrap().clone();
    let done = items
        .iter()
        .map(|item| json!({"type": "response.output_item.done", "item": item}));
    for reply in [
        whole(json!({"status": "completed", "error": null, "output": items})),
        Canned::events(&[completed(output())]).stall(),
        Canned::events(&Vec::from_iter(done.chain([completed(json!([]))]))),
    ] {
        let (turn, body) = replay("responses", reply).await;
        assert_eq!((&*turn.text, &*turn.reasoning), ("Looking.", "hm"));
        assert_eq!(turn.calls, [call("c1", "{}")]);
        let expected = json!({
            "model": "some/model", "stream": true, "store": false,
            "include": ["reasoning.encrypted_content"],
            "input": [
                {"role": "system", "content": "be brief"},
                {"role": "user", "content": "hi"},
                items[0], items[1], items[2],
                {"type": "function_call_output", "call_id": "c1", "output": "text"},
            ],
            "tools": [{
                "type": "function", "name": "read_file", "description": "Read a file",
                "parameters": parameters(), "strict": false,
            }],
        });
        assert_eq!(body, expected);
    }
}

#[tokio::test]
async fn the_answer_leaves_out_commentary_and_usage_has_the_cache() {
    let answer = json!({"type": "message", "phase": "final_answer", "content": [{"text": "42"}]});
    let usage = json!({"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 64}});
    let server = Server::script([whole(
        json!({"output": [output()[1], answer], "usage": usage}),
    )])
    .await;
    let outcome = ask(&model(&server, "responses"), Shape::Text).await;
    assert_eq!(outcome, (Ok("42".into()), vec![tokens(100, 5, 64, 0)]));
}

#[tokio::test]
async fn reasoning_that_the_server_will_not_take_is_left_out() {
    for (status, complaint, gone) in [
        (
            400,
            "Encrypted content is not supported with this model.",
            "reasoning.encrypted_content",
        ),
        (
            400,
            "The encrypted content could not be verified.",
            "sealed",
        ),
        (
            404,
            "Item with id 'rs_1' not found. Items are not persisted when `store` is false",
            "rs_1",
        ),
    ] {
        let first = Canned::events(&[completed(output())]);
        let script = [
            first,
            Canned::error(status, complaint),
            stream("responses", "done", &[]),
        ];
        let server = Server::script(script).await;
        let model = model(&server, "responses");
        assert_sent_again_without(gone, &model, &server, complaint).await;
    }
}

#[tokio::test]
async fn settings_for_chat_completions_carry_over() {
    let server = Server::script([stream("responses", "{}", &[])]).await;
    let choice = ModelChoice {
        max_tokens: Some(99),
        ..choice(&server, "responses")
    };
    let model = with_extra(
        choice,
        json!({"reasoning_effort": "low", "verbosity": "low"}),
    );
    ask(&model, Shape::Json(Some(parameters())))
        .await
        .0
        .unwrap();
    let expected = json!({
        "model": "some/model", "input": [{"role": "user", "content": "hi"}], "stream": true,
        "store": false, "max_output_tokens": 99, "reasoning": {"effort": "low"},
        "text": {"verbosity": "low", "format": {
            "type": "json_schema", "name": "answer", "schema": parameters(), "strict": false,
        }},
    });
    assert_eq!(server.seen()[0].body, expected);
}
