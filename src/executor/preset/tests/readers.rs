//! Each reader against events in the shapes that its real program prints.

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::executor::preset::catalogue::Preset;
use crate::executor::preset::report::{Ending, Exit, Report};
use crate::format::usage::Money;

/// A line of stdout; or, as `["FILE", line]`, of a log.
type Line = Value;

fn read(preset: &str, lines: &[Line], code: i32, stderr: &str) -> (Option<Ending>, Report) {
    let (mut reader, mut report) = ((Preset::named(preset).unwrap().reader)(), Report::default());
    let plain = |line: &Value| line.as_str().map_or(line.to_string(), str::to_owned);
    for line in lines {
        match line[0].as_str() {
            Some(file) => reader.log(Path::new(file), &plain(&line[1]), &mut report),
            None => reader.line(&plain(line), &mut report),
        }
    }
    let exit = Exit {
        code: Some(code),
        stderr,
        now: "2030-01-02T10:00:00Z".parse::<Timestamp>().unwrap(),
    };
    (reader.end(&exit, &mut report), report)
}

/// `expected` is the ending, then input, cached and output tokens, then whether those counts are complete.
#[track_caller]
fn check(preset: &str, lines: &[Line], code: i32, expected: &str) -> Report {
    let (ending, report) = read(preset, lines, code, "");
    let ending = match ending {
        Some(Ending::Answer(answer)) => format!("answer {answer}"),
        Some(Ending::Paused(_, Some(until))) => format!("paused until {until}"),
        Some(Ending::Paused(..) | Ending::Denied(..)) => "paused".to_owned(),
        Some(Ending::Failed(_)) => "failed".to_owned(),
        Some(Ending::Refused(_)) => "refused".to_owned(),
        Some(Ending::OverBudget) => "over budget".to_owned(),
        None => "nothing".to_owned(),
    };
    let (used, known) = (report.tokens, report.is_known());
    let figures = format!("{} {} {}", used.input, used.cache_read, used.output);
    let known = if known { "known" } else { "unknown" };
    assert_eq!(
        format!("{ending}; {figures} {known}"),
        expected,
        "{lines:?}"
    );
    report
}

fn transcript(report: &Report) -> Vec<String> {
    let entries = report.entries.iter();
    entries
        .map(|e| format!("{:?} {}", e.kind, e.text))
        .collect()
}

#[test]
fn claude() {
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 40,
        "cache_creation_input_tokens": 10, "output_tokens": 1});
    let reply = |block: Value| json!({"type": "assistant", "message": {"id": "m", "usage": usage, "content": [block]}});
    let streamed = |event: Value| json!({"type": "stream_event", "event": event});
    let work = [
        streamed(json!({"type": "message_start", "message": {"id": "m", "usage": usage}})),
        reply(json!({"type": "text", "text": "usage limit reached"})),
        reply(json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {}})),
        streamed(json!({"type": "message_delta", "usage": {"output_tokens": 20}})),
        json!({"type": "user", "message": {"content":
            [{"type": "tool_result", "tool_use_id": "t", "content": [{"text": "hi"}]}]}}),
    ];
    let result = |subtype: &str, is_error: bool, status: Value| {
        json!({"type": "result", "subtype": subtype, "is_error": is_error, "result": "rate limit",
            "api_error_status": status})
    };
    let after_work = |last: Value| [&work[..], &[last]].concat();
    let mut done = result("success", false, Value::Null);
    done["total_cost_usd"] = 0.25.into();
    done["modelUsage"] = json!({
        "large": {"inputTokens": 200, "cacheReadInputTokens": 80, "outputTokens": 40},
        "small": {"inputTokens": 5, "outputTokens": 2},
    });

    let report = check("claude", &work, 1, "nothing; 150 40 20 unknown");
    let told = ["Said usage limit reached", "Call {}", "Result hi"];
    assert_eq!(transcript(&report), told);
    let all = after_work(done);
    let report = check("claude", &all, 0, "answer rate limit; 285 80 42 known");
    assert_eq!(report.usd, Money::from(0.25));
    check(
        "claude",
        &[json!(all)],
        0,
        "answer rate limit; 285 80 42 known",
    );
    for (subtype, expected) in [
        ("error_max_budget_usd", "over budget; 150 40 20 known"),
        ("error_max_turns", "failed; 150 40 20 known"),
        ("success", "failed; 150 40 20 known"),
    ] {
        let lines = after_work(result(subtype, true, Value::Null));
        check("claude", &lines, 1, expected);
    }
    let refusal = |error: &str, status: Value| {
        vec![
            json!({"type": "assistant", "error": error, "message": {"content": []}}),
            result("success", true, status),
        ]
    };
    for (error, status, expected) in [
        ("authentication_failed", json!(null), "paused; 0 0 0 known"),
        ("billing_error", json!(400), "paused; 0 0 0 known"),
        ("server_error", json!(null), "paused; 0 0 0 known"),
        ("unknown", json!(403), "paused; 0 0 0 known"),
        ("unknown", json!(400), "failed; 0 0 0 known"),
    ] {
        check("claude", &refusal(error, status), 1, expected);
    }
    let limit = json!({"type": "rate_limit_event",
        "rate_limit_info": {"status": "rejected", "resetsAt": 1_893_456_000}});
    let lines = [vec![limit], refusal("rate_limit", json!(429))].concat();
    let expected = "paused until 2030-01-01T00:00:00Z; 0 0 0 known";
    check("claude", &lines, 1, expected);
}

#[test]
fn codex() {
    let item = |item: Value| json!({"type": "item.completed", "item": item});
    let said = |text: &str| item(json!({"type": "agent_message", "text": text}));
    let usage = |n: u64| json!({"input_tokens": 100 * n, "cached_input_tokens": 40 * n, "output_tokens": 20 * n});
    let logged = |file: &str, n| json!([file, {"payload": {"type": "token_count", "info": {"total_token_usage": usage(n)}}}]);
    let failed = |message: &str| json!({"type": "turn.failed", "error": {"message": message}});
    let completed = |n| json!({"type": "turn.completed", "usage": usage(n)});

    let lines = [
        json!("WARNING: not an event"),
        item(json!({"type": "error", "message": "Model metadata not found"})),
        json!({"type": "error", "message": "Reconnecting... 1/5"}),
        said("Quota exceeded"),
        logged("main", 1),
        said("Done"),
        completed(2),
    ];
    check("codex", &lines, 0, "answer Done; 200 80 40 known");
    check("codex", &lines[..5], 1, "nothing; 100 40 20 unknown");
    let delegated = [
        logged("main", 1),
        logged("sub", 3),
        logged("main", 2),
        completed(2),
    ];
    check("codex", &delegated, 0, "answer ; 500 200 100 known");
    let unmetered = [said("Done"), completed(0)];
    check("codex", &unmetered, 0, "answer Done; 0 0 0 unknown");
    let midway = [said("x"), logged("main", 1), failed("Quota exceeded.")];
    check("codex", &midway, 1, "paused; 100 40 20 known");
    for (message, expected) in [
        (
            "unexpected status 401 Unauthorized: no",
            "paused; 0 0 0 known",
        ),
        (
            "unexpected status 413 Payload Too Large",
            "failed; 0 0 0 known",
        ),
        (
            "exceeded retry limit, last status: 429",
            "paused; 0 0 0 known",
        ),
        (
            "We’re currently experiencing high demand",
            "paused; 0 0 0 known",
        ),
        (
            "stream disconnected before completion: idle",
            "paused; 0 0 0 unknown",
        ),
        (
            r#"{"error": {"code": "model_not_found"}}"#,
            "paused; 0 0 0 known",
        ),
        (
            r#"{"error": {"message": "bad: Quota exceeded"}}"#,
            "failed; 0 0 0 known",
        ),
        ("Codex ran out of room", "failed; 0 0 0 known"),
        (
            "You’ve hit your usage limit. Upgrade or try again at 12:11 PM.",
            "paused until 2030-01-02T12:12:00Z; 0 0 0 known",
        ),
        (
            "You've hit your usage limit. Try again at Jan 3rd, 2030 1:05 AM.",
            "paused until 2030-01-03T01:06:00Z; 0 0 0 known",
        ),
    ] {
        check("codex", &[failed(message)], 1, expected);
    }
    let offline = json!({"type": "error", "message": "Reconnecting... waiting for network (x)"});
    assert!(!read("codex", &vec![offline.clone(); 2], 1, "").1.is_over);
    assert!(check("codex", &vec![offline; 3], 1, "paused; 0 0 0 known").is_over);
}

#[test]
fn gemini() {
    let said = |text: &str| json!({"type": "message", "role": "assistant", "content": text});
    let logged = json!(["session", {"id": "a", "type": "gemini",
        "tokens": {"input": 100, "cached": 40, "output": 20, "total": 125}}]);
    let model =
        json!({"total_tokens": 125, "input_tokens": 100, "output_tokens": 20, "cached": 40});
    let success = json!({"type": "result", "status": "success", "stats": {"models": {"a": model, "b": model}}});
    let lines = [
        json!({"type": "message", "role": "user", "content": "the task"}),
        said("Let me see."),
        json!({"type": "tool_use", "tool_name": "shell", "tool_id": "t", "parameters": {}}),
        logged.clone(),
        logged,
        json!({"type": "tool_result", "tool_id": "t", "status": "error", "error": {"message": "no"}}),
        said("All "),
        said("done."),
        success.clone(),
    ];
    let report = check("gemini", &lines, 0, "answer All done.; 200 80 50 known");
    let told = ["Said Let me see.", "Call {}", "Error no", "Said All done."];
    assert_eq!(transcript(&report), told);
    check("gemini", &lines[..6], 1, "nothing; 100 40 25 unknown");
    let looped = [
        said("x"),
        json!({"type": "error", "message": "Loop detected"}),
        success,
    ];
    check("gemini", &looped, 0, "failed; 200 80 50 known");
    assert!(matches!(
        read("gemini", &[], 41, "").0,
        Some(Ending::Denied(..))
    ));
    assert_eq!(read("gemini", &[], 42, "").0, None);
    for (code, message, expected) in [
        (145, "[API Error: bad key]", "paused"),
        (173, "[API Error: slow down]\nPlease wait", "paused"),
        (247, "[API Error: overloaded]", "paused"),
        (
            144,
            "[API Error: API key not valid. Pass another.]",
            "paused",
        ),
        (
            1,
            "[API Error: exception TypeError: fetch failed]",
            "paused",
        ),
        (144, "[API Error: bad value 'API key not valid']", "failed"),
        (53, "Reached max session turns", "failed"),
    ] {
        let result = json!({"type": "result", "status": "error", "error": {"message": message}, "stats": {}});
        let expected = format!("{expected}; 0 0 0 known");
        check("gemini", &[result], code, &expected);
    }
}

#[test]
fn opencode() {
    let step = |middle: Value, reason: &str| {
        let tokens =
            json!({"input": 100, "output": 20, "reasoning": 5, "cache": {"write": 10, "read": 40}});
        vec![
            json!({"type": "step_start"}),
            json!({"type": "text", "part": {"text": reason}}),
            middle,
            json!({"type": "step_finish", "part": {"reason": reason, "tokens": tokens, "cost": 0.125}}),
        ]
    };
    let tool = |name: &str| {
        step(
            json!({"type": "tool_use", "part": {"tool": name}}),
            "tool-calls",
        )
    };
    let last = step(json!({}), "stop");
    let error = |name: &str, data: Value| json!({"type": "error", "timestamp": 0, "error": {"name": name, "data": data}});

    let lines = [tool("bash"), last.clone()].concat();
    let report = check("opencode", &lines, 0, "answer stop; 300 80 50 known");
    assert_eq!(report.usd, Money::from(0.25));
    check("opencode", &lines[..5], 1, "nothing; 150 40 25 unknown");
    check("opencode", &tool("bash"), 0, "failed; 150 40 25 known");
    let delegated = [tool("task"), last].concat();
    check("opencode", &delegated, 0, "answer stop; 300 80 50 unknown");
    for (name, data, expected) in [
        ("APIError", json!({"statusCode": 401}), "paused"),
        ("APIError", json!({"isRetryable": true}), "paused"),
        (
            "APIError",
            json!({"statusCode": 400, "message": "Your credit balance is too low"}),
            "paused",
        ),
        (
            "APIError",
            json!({"statusCode": 400, "message": "bad"}),
            "failed",
        ),
        (
            "APIError",
            json!({"statusCode": 429, "responseHeaders": {"retry-after": "90"}}),
            "paused until 1970-01-01T00:01:30Z",
        ),
        ("ProviderAuthError", json!({}), "paused"),
        ("ContextOverflowError", json!({}), "failed"),
        ("UnknownError", json!({}), "refused"),
    ] {
        let expected = format!("{expected}; 0 0 0 known");
        check("opencode", &[error(name, data)], 1, &expected);
    }
    let unknown = [error("UnknownError", json!({}))];
    let (ending, _) = read(
        "opencode",
        &unknown,
        1,
        "error=\"ProviderModelNotFoundError: ",
    );
    assert!(matches!(ending, Some(Ending::Denied(..))));
}

#[test]
fn aider() {
    let event = |name: &str| {
        json!(["logs/events.jsonl", {"event": name, "properties":
        {"prompt_tokens": 2345, "completion_tokens": 20, "cost": 0.5}}])
    };
    let (asks, exit) = (event("message_send_starting"), event("exit"));
    let reply = |text: &str| {
        vec![
            asks.clone(),
            json!(["logs/replies.txt", "TO LLM 2030"]),
            json!(["logs/replies.txt", "ASSISTANT an example"]),
            json!(["logs/replies.txt", "LLM RESPONSE 2030"]),
            json!(["logs/replies.txt", format!("ASSISTANT {text}")]),
            json!(text),
            json!("Tokens: 2.3k sent, 20 received."),
            event("message_send"),
        ]
    };
    let check = |first: Vec<Line>, then: &[Line], expected: &str| {
        let lines = [&first[..], then, std::slice::from_ref(&exit)].concat();
        check("aider", &lines, 0, expected)
    };
    let spoof = "litellm.RateLimitError: says the model";

    let twice = [reply("first"), reply("Here.")].concat();
    let report = check(twice, &[], "answer Here.; 4690 0 40 known");
    assert_eq!(transcript(&report), ["Said first", "Said Here."]);
    assert_eq!(report.usd, Money::from(1.0));
    check(
        reply(spoof),
        &[],
        &format!("answer {spoof}; 2345 0 20 known"),
    );
    check(reply("x"), &[json!(spoof)], "answer x; 2345 0 20 known");
    check(
        reply(spoof),
        std::slice::from_ref(&asks),
        "failed; 2345 0 20 unknown",
    );
    for last in [
        "Only 3 reflections allowed, stopping.",
        "Model m has hit a token limit!",
    ] {
        check(reply("x"), &[json!(last)], "failed; 2345 0 20 known");
    }
    for (error, expected) in [
        (
            "AuthenticationError: OpenAIException - no",
            "paused; 0 0 0 known",
        ),
        (
            "RateLimitError: OpenAIException - no",
            "paused; 0 0 0 known",
        ),
        ("Timeout: no", "paused; 0 0 0 unknown"),
        (
            "BadRequestError: OpenAIException - bad",
            "failed; 0 0 0 known",
        ),
        (
            r#"BadRequestError: AnthropicException - {"error": {"message": "Your credit balance is too low"}}"#,
            "paused; 0 0 0 known",
        ),
    ] {
        check(
            vec![asks.clone()],
            &[json!(format!("litellm.{error}"))],
            expected,
        );
    }
}
