//! Which requests are passed on, what their replies cost, and how a login is refreshed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{Issuer, allowed};
use crate::executor::preset::login::Login;
use crate::executor::preset::report::Ending;
use crate::llm::{Listing, Overheard, Wire};

#[test]
fn only_calls_to_a_model_are_passed_on() {
    let onward = |base: &str, request: &str| {
        let (method, uri) = request.split_once(' ').unwrap();
        let base = format!("https://api.invalid{base}").parse().unwrap();
        let endpoint = allowed::endpoint(&base, &method.parse().unwrap(), &uri.parse().unwrap())?;
        Some(format!(
            "{} {:?}",
            endpoint.url.as_str().replace("https://api.invalid", ""),
            endpoint.wire
        ))
    };
    for (base, request, expected) in [
        (
            "",
            "POST /v1/messages?beta=true&key=x",
            "/v1/messages?beta=true Some(Messages)",
        ),
        (
            "/a/v1?code=1",
            "POST /a/v1/responses",
            "/a/v1/responses?code=1 Some(Responses)",
        ),
        (
            "",
            "POST /v1beta/models/g-1.5:streamGenerateContent?alt=sse",
            "/v1beta/models/g-1.5:streamGenerateContent?alt=sse Some(Gemini)",
        ),
        (
            "/openai/v1",
            "POST /openai/deployments/d/chat/completions",
            "/openai/deployments/d/chat/completions Some(Chat)",
        ),
        (
            "",
            "POST /v1/messages/count_tokens",
            "/v1/messages/count_tokens None",
        ),
        ("/v1", "GET /v1/models", "/v1/models None"),
    ] {
        assert_eq!(onward(base, request).as_deref(), Some(expected));
    }
    for request in [
        "POST /a/v1/files",
        "POST /a/v1/messages/batches",
        "GET /a/v1/responses",
        "GET /a/v1/organizations/api_keys",
        "DELETE /a/v1/models",
        "POST /a/v1/../../v1/messages",
        "POST /a/v1/deployments/../chat/completions",
        "POST /a/v1/%2e%2e/messages",
        "POST /a/v1/models/g:batchGenerateContent",
        "POST /ab/v1/messages",
        "POST /v1/messages",
    ] {
        assert_eq!(onward("/a/v1", request), None, "{request}");
    }
}

#[test]
fn a_request_that_has_the_provider_reach_out_is_found() {
    let link = "https://outside.invalid/secret";
    let saying = |part: Value| json!({"messages": [{"role": "user", "content": [part]}]});
    for body in [
        json!({"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        json!({"tools": [{"type": "mcp", "server_url": link}]}),
        json!({"tools": [{"type": "a_kind_of_next_year"}]}),
        json!({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
        json!({"tools": [{"functionDeclarations": [], "urlContext": {}}]}),
        json!({"tools": {"google_search": {}}}),
        json!({"input": [{"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{"type": "web_search"}]}]}]}),
        json!({"mcp_servers": [{"url": link}]}),
        json!({"background": true}),
        json!({"model": "maker/model:online"}),
        json!({"contents": [{"parts": [{"fileData": {"fileUri": link}}]}]}),
        json!({"contents": [{"parts": [{"file_data": {"file_uri": link}}]}]}),
        saying(
            json!({"type": "tool_result", "content": [{"type": "image", "source": {"type": "url", "url": link}}]}),
        ),
        saying(json!({"type": "image_url", "image_url": {"url": link}})),
        saying(json!({"type": "input_file", "file_url": link})),
        saying(json!({"type": "file", "file": {"file_data": link}})),
    ] {
        assert!(allowed::reaches_out(&body).is_some(), "{body}");
    }
    let schema = json!({"properties": {"tools": {"type": "array"}, "image_url": {"url": link}}});
    for body in [
        json!({"tools": [{"name": "WebFetch", "input_schema": schema}], "background": false, "plugins": []}),
        json!({"tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}]}),
        json!({"tools": [{"functionDeclarations": [{"parametersJsonSchema": schema}]}]}),
        saying(
            json!({"type": "tool_use", "input": {"image_url": link, "tools": [{"type": "saw"}]}}),
        ),
        saying(json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA"})),
        saying(json!({"type": "text", "text": link})),
    ] {
        assert_eq!(allowed::reaches_out(&body), None, "{body}");
    }
}

#[test]
fn each_apis_usage_is_read_and_an_error_before_any_work_is_free() {
    let gemini = json!({"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 15, "thoughtsTokenCount": 5});
    for (wire, reply) in [
        (
            Wire::Gemini,
            json!([{"usageMetadata": {"promptTokenCount": 100}}, {"usageMetadata": gemini}, {}]),
        ),
        (
            Wire::Messages,
            json!({"content": [], "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20}}),
        ),
        (
            Wire::Chat,
            json!({"choices": [], "usage": {"prompt_tokens": 100, "prompt_cache_hit_tokens": 40, "completion_tokens": 20}}),
        ),
        (
            Wire::Responses,
            json!({"object": "response.compaction", "output": [], "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 40}, "output_tokens": 20}}),
        ),
    ] {
        let mut heard = Overheard::new(wire);
        heard.absorb(&reply);
        let spent = heard.spent().unwrap();
        assert_eq!(
            (
                spent.input_tokens,
                spent.cache_read_tokens,
                spent.output_tokens
            ),
            (Some(100), 40, Some(20)),
            "{wire:?}"
        );
    }
    let mut heard = Overheard::new(Wire::Messages);
    heard.absorb(
        &json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
    );
    assert!(heard.spent().is_none());
}

#[test]
fn a_model_that_is_newer_than_the_table_finds_the_one_before_it() {
    let earlier = |provider, model| Listing::find_earlier(provider, model).map(|(name, _)| name);
    assert_eq!(
        earlier("anthropic", "claude-opus-5-6")
            .unwrap()
            .replace('.', "-"),
        "claude-opus-5-5"
    );
    assert_eq!(
        earlier("openai", "gpt-6.3-astra").as_deref(),
        Some("gpt-6-astra")
    );
    assert_eq!(earlier("openai", "gpt-9-astra"), None);
    assert_eq!(earlier("openai", "scripted"), None);
}

#[tokio::test]
async fn a_login_is_refreshed_once_for_all_who_share_it_and_kept_if_that_fails() {
    static ISSUER: Issuer = Issuer {
        token_url: "",
        client_id: "c",
        entry: "mine",
        access: "accessToken",
        refresh: "refreshToken",
    };
    let refreshes = Arc::new(AtomicUsize::new(0));
    let counted = refreshes.clone();
    let answer = async move |asked: axum::Json<Value>| {
        counted.fetch_add(1, Ordering::SeqCst);
        let status = if asked["refresh_token"] == "old-refresh" {
            StatusCode::OK
        } else {
            StatusCode::BAD_REQUEST
        };
        (
            status,
            axum::Json(
                json!({"access_token": "new", "refresh_token": "new-refresh", "expires_in": 3600}),
            ),
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());

    let folder = tempfile::tempdir().unwrap();
    let login = Login {
        original: folder.path().join("login.json"),
        copy: "",
        entry: None,
        token_url: Some(url),
    };
    let file = json!({"mine": {"accessToken": "old", "refreshToken": "old-refresh", "expiresAt": 1, "scopes": ["a"]}, "other": 7});
    std::fs::write(&login.original, file.to_string()).unwrap();
    let all = futures_util::future::join_all([(); 8].map(|()| ISSUER.access(&login, None))).await;
    assert!(all.into_iter().all(|access| access.unwrap().token == "new"));
    assert_eq!(refreshes.load(Ordering::SeqCst), 1);
    let saved = login.read().unwrap();
    assert_eq!(
        [
            &saved["mine"]["refreshToken"],
            &saved["mine"]["scopes"],
            &saved["other"]
        ],
        [&json!("new-refresh"), &json!(["a"]), &json!(7)]
    );

    // A token that was rejected and has since been replaced needs no refresh.
    assert_eq!(
        ISSUER.access(&login, Some("old")).await.unwrap().token,
        "new"
    );
    let ended = ISSUER.access(&login, Some("new")).await.err().unwrap();
    assert!(
        matches!(&ended, Ending::Denied(why, _) if why.contains("log in again")),
        "{ended:?}"
    );
    assert_eq!(
        (login.read(), folder.path().read_dir().unwrap().count()),
        (Some(saved), 1)
    );
}
