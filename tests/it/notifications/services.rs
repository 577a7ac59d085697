//! What each service is sent, and how its errors are read.

use base64::Engine as _;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::{Hook, add_gated, reply, with_tables};
use crate::support::assert_has;

const SERVICES: [(&str, &str, usize); 4] = [
    ("slack", "/text", 4_000),
    ("feishu", "/content/text", 20_000),
    ("wecom", "/text/content", 2_048),
    ("json", "/text", 4_000),
];

fn hmac(key: &str, message: &[u8]) -> Vec<u8> {
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap();
    mac.update(message);
    mac.finalize().into_bytes().to_vec()
}

fn feishu_sign(timestamp: &str, secret: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(hmac(&format!("{timestamp}\n{secret}"), b""))
}

/// The one body that each service gets when `tasks` are added, and the text in it.
fn sent(tasks: Value) -> Vec<(Value, String)> {
    let hooks = SERVICES.map(|_| Hook::new());
    let tables = hooks.iter().zip(SERVICES).map(|(hook, (name, ..))| {
        hook.table(
            name,
            &format!("service = '{name}'\nboard = 'https://crew.example.invalid/'"),
        )
    });
    with_tables(&String::from_iter(tables)).add(tasks);
    let read = |(hook, (_, pointer, limit)): (&Hook, (&str, &str, usize))| {
        let [body] = <[Value; 1]>::try_from(hook.bodies()).unwrap();
        let text = body.pointer(pointer).unwrap().as_str().unwrap().to_owned();
        assert!(text.len() <= limit, "{} bytes: {text}", text.len());
        (body, text)
    };
    hooks.iter().zip(SERVICES).map(read).collect()
}

#[test]
fn each_service_gets_its_own_format_and_a_tasks_text_mentions_nobody() {
    let title = "<!channel> <at user_id=\"all\"> @here R&D\nFailed: x\u{1b}[2J";
    let sent = sent(json!([{"id": "a b/中#", "title": title, "approval": "before"}]));
    for (_, text) in &sent {
        let lines = Vec::from_iter(text.lines());
        assert!(!text.contains(['<', '@', '\u{1b}']), "{text}");
        assert_eq!(lines.len(), 3, "{text}");
        assert_eq!(lines[0], "gitcrew hub");
        assert!(lines[1].starts_with("Needs you: a b/中# \""), "{text}");
        assert_eq!(
            lines[2],
            "https://crew.example.invalid/#/task/a%20b%2F%E4%B8%AD%23"
        );
    }
    let [slack, feishu, wecom, json] = sent.try_into().unwrap();
    assert_has(&slack.1, &["&lt;!channel&gt;", "R&amp;D"]);
    assert_eq!(
        feishu.0,
        json!({"msg_type": "text", "content": {"text": feishu.1}})
    );
    assert_eq!(
        wecom.0,
        json!({"msgtype": "text", "text": {"content": wecom.1}})
    );
    assert_has(&json.0["notices"][0]["text"], &["<!channel>"]);
    assert_eq!(json.0["notices"][0]["url"], json.1.lines().last().unwrap());
    assert_eq!(json.0["branch"], "main");
}

#[test]
fn a_burst_of_long_notices_is_one_message_that_fits_and_counts_them_all() {
    let task = |n| {
        let (id, title) = (format!("{n}{}", "汉@".repeat(45)), "<\"".repeat(200));
        json!({"id": id, "title": title, "approval": "before"})
    };
    let sent = sent((0..300).map(task).collect());
    for (_, text) in &sent {
        let listed = text.matches("Needs you").count();
        assert!(listed > 0);
        assert_eq!(text.matches("/#/task/").count(), listed);
        assert_has(
            text,
            &[&format!("Also: {} more tasks waiting", 300 - listed)],
        );
    }
    assert!(sent[1].0.to_string().len() < 20_000);
    assert_eq!(sent[3].0["notices"].as_array().unwrap().len(), 100);
    assert_eq!(sent[3].0["omitted"], json!({"waiting": 200}));
}

#[test]
fn feishu_and_json_are_signed() {
    let known = "q4jswNiMy51J5JuQV566yJat0/lQ/c+22kINzUgKsGU=";
    assert_eq!(feishu_sign("1599360473", "secret"), known);

    let (feishu, plain) = (Hook::new(), Hook::new());
    let world = with_tables(&format!(
        "env_file = 'vars'\n{}{}",
        feishu.table("f", "service = 'Lark'\nsecret_env = 'SEAL'"),
        plain.table("j", "secret_env = 'SEAL'"),
    ));
    world.write("vars", "SEAL=wax\n");
    add_gated(&world, "a", "A");

    let body = &feishu.bodies()[0];
    let timestamp = body["timestamp"].as_str().unwrap();
    assert_eq!(body["sign"], feishu_sign(timestamp, "wax"));
    assert!((jiff::Timestamp::now().as_second() - timestamp.parse::<i64>().unwrap()).abs() < 3_600);
    let request = &plain.0.requests()[0];
    let digits = String::from_iter(
        hmac("wax", &request.body)
            .iter()
            .map(|it| format!("{it:02x}")),
    );
    assert_eq!(
        request.header("x-gitcrew-signature-256"),
        Some(&*format!("sha256={digits}"))
    );
}

#[test]
fn an_error_inside_http_200_is_a_failure_and_only_throttling_is_tried_again() {
    let cases = [
        (
            "feishu",
            r#"{"code": 19021, "msg": "sign match fail"}"#,
            1,
            "`secret_env`",
        ),
        (
            "feishu",
            r#"{"code": 11232, "msg": "frequency limited"}"#,
            2,
            "error 11232",
        ),
        (
            "feishu",
            "<html>Sign in</html>",
            1,
            "didn't answer as feishu does",
        ),
        (
            "wecom",
            r#"{"errcode": 93000, "errmsg": "invalid webhook"}"#,
            1,
            "93000 invalid",
        ),
        ("wecom", r#"{"errcode": 45009}"#, 2, "error 45009"),
    ];
    let hooks = cases.map(|(_, body, ..)| Hook::answering(move |_| reply(200, body)));
    let table = |n: usize| hooks[n].table(&format!("t{n}"), &format!("service = '{}'", cases[n].0));
    let world = with_tables(&String::from_iter((0..cases.len()).map(table)));
    let warnings = add_gated(&world, "a", "A").stderr;
    for (n, (.., tries, words)) in cases.into_iter().enumerate() {
        let start = format!("t{n} was not sent 1 notice");
        let line = warnings.lines().find(|line| line.contains(&start));
        assert_has(line.expect(&warnings), &[words]);
        assert_eq!(hooks[n].bodies().len(), tries, "{words}");
    }
}
