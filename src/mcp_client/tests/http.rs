//! A scripted server over streamable HTTP.

use serde_json::{Value, json};

use super::{assert_fails, call, session};
use crate::llm::scripted::{Canned, Seen, Server};
use crate::mcp_client::Catalogue;
use crate::mcp_client::scripted::{KEY, Rig, as_events, as_json, catalogue, http, tools};

fn at(server: &Server, more: &str) -> Catalogue {
    let url = &server.url;
    let keys = "key_env = 'SOME_TOKEN'\nheader_env.X-Team = 'OTHER_TOKEN'";
    catalogue(&format!("[servers.s]\nurl = '{url}/mcp'\n{keys}\n{more}")).unwrap()
}

fn asked(server: &Server, method: &str) -> Vec<Seen> {
    let seen = server.seen().into_iter();
    seen.filter(|seen| seen.body["method"] == method).collect()
}

fn text(text: impl Into<Value>) -> Value {
    json!({"content": [{"type": "text", "text": text.into()}]})
}

#[tokio::test]
async fn both_eras_answer_as_json_or_as_events() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    for (is_modern, version) in [(true, "2026-07-28"), (false, "2025-11-25")] {
        for form in [as_json, as_events] {
            let server = http(is_modern, move |seen| {
                let params = &seen.body["params"];
                let result = if params["name"] == "second" {
                    text(params["arguments"]["text"].clone())
                } else if params["cursor"] == "2" {
                    tools(["second", "first", "two\nlines"])
                } else {
                    json!({"tools": tools(["first"])["tools"], "nextCursor": "2"})
                };
                form(seen, result)
            })
            .await;
            let mut session = session(&at(&server, ""), &work_dir);
            assert_eq!(call(&mut session, "second").await.unwrap(), "héllo");
            assert_eq!(session.tools().len(), 2);
            let headers = &asked(&server, "tools/call")[0].headers;
            assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
            assert_eq!(headers["x-team"], "Basic other-key");
            assert_eq!(headers["mcp-protocol-version"], version);
            assert_eq!(headers.contains_key("mcp-session-id"), !is_modern);
            assert_eq!(headers.contains_key("mcp-name"), is_modern);
        }
    }
}

#[tokio::test]
async fn a_failed_call_is_sent_once_and_the_next_one_works() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    let stream = Canned::raw(200, "").header("content-type", "text/event-stream");
    let huge = Canned::raw(200, vec![b' '; 9 << 20]).header("content-type", "application/json");
    for (failure, timeout, said) in [
        (Canned::raw(404, ""), 60, "Session expired"),
        (Canned::raw(500, format!("bad {KEY}")), 60, "500"),
        (Canned::raw(307, "").header("location", "/mcp"), 60, "307"),
        (huge, 60, "maximum size"),
        (stream.clone(), 3, "was not repeated"),
        (stream.stall(), 3, "no answer in 3.0s"),
    ] {
        let server = http(false, move |seen| {
            match seen.body["params"]["name"].as_str() {
                Some("bad") => failure.clone(),
                Some(_) => as_json(seen, text("fine")),
                None => as_json(seen, tools(["bad", "good"])),
            }
        })
        .await;
        let mut session = session(&at(&server, &format!("timeout = {timeout}")), &work_dir);
        assert_fails(call(&mut session, "bad").await, &[said]);
        assert_eq!(call(&mut session, "good").await.unwrap(), "fine");
        assert_eq!(asked(&server, "tools/call").len(), 2, "{said}");
    }
}

#[tokio::test]
async fn a_refused_key_and_a_list_without_end_are_errors() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    let locked = Server::script([Canned::raw(401, "").header("www-authenticate", "Bearer")]);
    let endless = http(true, |seen| {
        let cursor = seen.body["id"].to_string();
        as_json(seen, json!({"tools": [], "nextCursor": cursor}))
    });
    let crowded = http(true, |seen| {
        as_json(seen, tools((0..1001).map(|n| format!("t{n}"))))
    });
    for (server, said) in [
        (locked.await, "refused the key"),
        (endless.await, "past 64 pages"),
        (crowded.await, "over 1000 tools"),
    ] {
        assert_fails(session(&at(&server, ""), &work_dir).list().await, &[said]);
    }
}

#[tokio::test]
async fn what_is_not_text_is_named_and_a_long_result_is_cut() {
    let rig = Rig::new();
    let work_dir = rig.work_dir("ann").await;
    let mixed = json!({"structuredContent": {"n": 1}, "content": [
        {"type": "image", "mimeType": "image/png", "data": "AAAAAA=="},
        {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": "AAAA"}},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "words"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
    ]});
    let server = http(true, move |seen| {
        let result = match seen.body["params"]["name"].as_str() {
            Some("mixed") => mixed.clone(),
            Some("long") => text("x".repeat((1 << 20) + 5)),
            Some("asks") => json!({"resultType": "input_required", "requestState": "1"}),
            Some(_) => json!({"content": []}),
            None => tools(["mixed", "long", "asks", "mute"]),
        };
        as_json(seen, result)
    })
    .await;
    let mut session = session(&at(&server, ""), &work_dir);
    assert_eq!(
        call(&mut session, "mixed").await.unwrap(),
        "[image/png, 4 bytes, not shown]\n[file:///a.bin, 3 bytes, not shown]\n\
         [file:///a.txt]\nwords\n[link to file:///b]\n{\"n\":1}"
    );
    let long = call(&mut session, "long").await.unwrap();
    assert!(long.ends_with("x\n[5 more bytes were cut]"));
    assert_fails(call(&mut session, "asks").await, &["more input"]);
    let mute = call(&mut session, "mute").await.unwrap();
    assert_eq!(mute, "[the tool returned nothing]");
    assert_eq!(asked(&server, "tools/call").len(), 4);
}
