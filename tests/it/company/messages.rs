//! Inboxes: by command, by plain git and by `talk`.

use serde_json::json;

use super::{company, drain, put, set_hours, team, who};
use crate::support::script::{Script, call, say};
use crate::support::{World, assert_has, column};

#[test]
fn each_message_is_delivered_once_however_it_came_and_however_many_workers_run() {
    let (world, script) = (company(false), Script::of([say("read")]));
    assert_has(world.out("send coo by-command"), &["off duty until"]);
    assert_has(
        world.out("status"),
        &["coo has 1 message waiting: it is off duty"],
    );
    world.push(&[
        ("inbox/hr/README.md", Some(b"Put mail here.")),
        ("inbox/COO/plain.md", Some("\u{feff}by-text\r\n".as_bytes())),
        ("inbox/hr/a.yaml", Some(b"from: Ann\ntext: by-yaml")),
        (
            "inbox/hr/b.json",
            Some(br#"{"text": "aside", "priority": "low"}"#),
        ),
        ("inbox/hr/bad.json", Some(b"{")),
        ("inbox/cooo/lost.md", Some(b"astray")),
    ]);
    assert_has(
        world.cli("check").fails(1, "").stdout,
        &["inbox/hr/bad.json", "inbox/cooo/lost.md", "did you mean"],
    );
    let waiting = &world.json(&["inbox", "hr"])["waiting"];
    assert_eq!(column(waiting, "text"), ["by-yaml", "aside"]);

    set_hours(&world, true);
    let workers = ["a", "b", "c"].map(|name| team(&world, name, &script, &["--drain"]));
    workers.into_iter().for_each(|it| drop(it.wait().ok()));
    let asked = Vec::from_iter(script.asked().iter().map(|it| it.text()));
    assert_eq!(asked.len(), 3);
    for text in ["by-command", "by-text", "by-yaml", "aside"] {
        let count = asked.iter().filter(|it| it.contains(text)).count();
        assert_eq!(count, 1, "{text}");
    }
    let mut left = world.files();
    left.retain(|file| file.starts_with("inbox/") && !file.contains("/."));
    assert_eq!(
        left,
        [
            "inbox/cooo/lost.md",
            "inbox/hr/README.md",
            "inbox/hr/bad.json"
        ]
    );
    world.cli("send architect hello").fails(1, "isn't active");
    world.out("verify");
}

#[test]
fn two_agents_who_always_answer_fall_silent() {
    let world = company(true);
    let script = Script::new(|asked| match (asked.turn(), who(asked).as_str()) {
        (1, "ceo") => call("talk", json!({"to": "coo", "text": "Thank you!"})),
        (1, _) => call("talk", json!({"to": "ceo", "text": "No, thank you!"})),
        _ => say("said"),
    });
    world.out("send ceo hello");
    drain(&world, &script);
    assert_eq!(world.states().len(), 21);
    assert_has(script.last().result(), &["gone on too long"]);
    assert_has(world.out("inbox coo"), &["For its next task", "Thank you!"]);
}

#[test]
fn an_agent_with_no_role_gets_mail_once_it_is_registered() {
    let world = World::new();
    world.cli("send w hello").fails(1, "there is no agent");
    put(&world, "inbox/w/early.txt", "before it came");
    world.drain("cat");
    world.pipe("$(after) {text}", &["send", "w", "-"]).ok();
    world.drain("cat");
    let results = column(&world.json(&["inbox", "w"])["delivered"], "result");
    assert_has(&results[0], &["before it came"]);
    assert_has(&results[1], &["message from tester", "$(after) {text}"]);
}
