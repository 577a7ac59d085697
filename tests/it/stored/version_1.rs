//! A queue, a state folder and a `worker.toml` that the release f41707b left in mid-use. `version_1.sh`
//! says how.

use serde_json::{Value, json};

use crate::support::script::{Script, call, say};
use crate::support::{World, assert_has, column, read_json};

fn unpacked() -> World {
    let mut world = World::bare();
    let archive = flate2::read::GzDecoder::new(&include_bytes!("version_1.tar.gz")[..]);
    tar::Archive::new(archive).unpack(world.path("")).unwrap();
    world.reach_over_ssh(true);
    world
}

/// Asserts that `now` has every value that `then` had. Reasons are worded for people, and may change.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| *key != "why") {
                assert_keeps(&now[key], value, &format!("{place}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            for (at, item) in items.iter().enumerate() {
                assert_keeps(&now[at], item, &format!("{place}[{at}]"));
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn it_reads_as_it_did() {
    let world = unpacked();
    let (listed, then) = (world.json(&["list"]), read_json(&world.path("list.json")));
    assert_eq!(column(&listed, "id").len(), 10);
    assert_keeps(&listed, &then, "list");
    let usage = read_json(&world.path("usage.json"));
    assert_keeps(&world.json(&["usage"])["rows"], &usage["rows"], "usage");

    assert_has(world.out("check"), &["0 errors"]);
    assert_has(world.out("memory preferences"), &["No exclamation marks"]);
    assert_has(world.out("memory search ago"), &["Long ago"]);
    assert_has(world.out("schedule"), &["yearly"]);
    assert_has(world.out("show fix --diff"), &["-broken\n+fixed"]);
    assert_has(world.out("show tea --transcript"), &["Which roast?"]);
    assert_eq!(column(&world.json(&["agents"]), "id").len(), 8);
    world.out("verify");
}

#[test]
fn it_carries_on_and_nothing_is_done_twice() {
    let mut world = unpacked();
    let diary = call("read_file", json!({"path": "~/diary"}));
    let model = Script::of([say("never asked"), diary, say("Written.")]);
    world
        .env
        .push(("DEEPSEEK_BASE_URL".to_owned(), model.url()));
    for line in [
        "answer tea Dark",
        "approve post.draft",
        "merge fix --into main",
    ] {
        world.out(line);
    }
    let again = [
        "add",
        "--each=words.csv",
        "--type=job",
        "--input=echo {{ word }}",
    ];
    let added = world.json(&again);
    assert_eq!([&added["added"], &added["present"]], [1, 2]);
    world.out("work --config worker.toml --drain");

    assert_eq!(world.task("paid")["result"], "Paid for");
    assert_eq!(world.task("after")["result"], "At last");
    let mut ran = world.lines("ran");
    ran.sort();
    assert!(
        matches!(&ran[..], [a, b, row] if a == "after" && b == "post.publish" && row.starts_with("words-")),
        "{ran:?}"
    );
    assert_eq!(
        column(&world.json(&["export", "--group=words"]), "result"),
        ["one", "two", "three"]
    );
    assert_eq!(world.json(&["flow", "show", "post"])["state"], "completed");
    assert_eq!(world.git("hub.git", &["show", "main:login.txt"]), "fixed\n");

    assert_eq!(model.turns(), [2, 3]);
    assert_has(model.last().text(), &["Dark", "Dear diary"]);
    assert_eq!(world.out("show tea --output results/tea.md"), "Oolong");
    // Nothing here needs a later format, so workers of that release can stay in the fleet.
    let settings = world.git("hub.git", &["show", "gitcrew:gitcrew.json"]);
    assert_has(settings, &["\"format_version\": 1"]);
    world.out("verify");
}
