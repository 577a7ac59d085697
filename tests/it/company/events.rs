//! `emit`: which agents an event wakes, and what that costs.

use serde_json::json;

use super::{company, drain, set_hours, team, who};
use crate::support::script::{Script, say};
use crate::support::{World, assert_has, assert_row, column};

#[test]
fn trifles_and_a_night_cost_nothing_and_an_emergency_wakes_whom_it_concerns() {
    send_trifles_and_an_emergency(company(true), 30);
}

#[test]
#[ignore = "full size; needs a release build (GITCREW_RELEASE)"]
fn a_thousand_trifles_and_a_night_cost_nothing_and_an_emergency_wakes_whom_it_concerns() {
    send_trifles_and_an_emergency(company(true).on_release_build(), 1_000);
}

fn send_trifles_and_an_emergency(world: World, trifles: usize) {
    let script = Script::of([say("handled")]);
    for role in ["ops_engineer", "cfo", "support_agent"] {
        world.out(&format!("hire {role}"));
    }
    let flood = |priority: &str| {
        let event = |id| json!({"source": priority, "kind": "outage", "priority": priority, "id": id, "payload": "a client's invoice"});
        let lines = String::from_iter((0..trifles).map(|id| format!("{}\n", event(id))));
        world.pipe(&lines, &["emit", "--file", "-"]).ok().stdout
    };
    let _worker = team(&world, "night", &script, &[]);
    assert_has(flood("low"), &[&format!("{trifles} events: 0 wakings")]);
    assert_has(flood("low"), &[&format!("{trifles} repeats ignored")]);
    set_hours(&world, false);
    assert_has(flood("high"), &["0 wakings"]);
    world.out("send ceo hello --priority high");
    world.add(json!([{"id": "day-work", "agent": "coo", "input": "Plan."}]));
    drain(&world, &script);
    assert!(script.asked().is_empty());
    assert_has(&world.task("day-work")["why"], &["off duty until"]);
    assert_eq!(world.json(&["status"])["bottleneck"], "dependencies");
    let inbox = world.json(&["inbox", "ops_engineer"]);
    assert_eq!(inbox["ambient"].as_array().unwrap().len(), 20);
    let dropped = 2 * trifles - 20;
    assert_eq!(inbox["dropped"], dropped);

    let (line, commits) = (
        "emit monitor outage --priority critical --payload contract",
        world.commits(),
    );
    let tried = world.out(&format!("{line} --dry-run"));
    assert_row(&tried, &["ops_engineer", "wakes", "1", "0.3"]);
    assert_row(&tried, &["cfo", "ambient", "0", "0.3"]);
    assert_eq!(world.commits(), commits);
    world.out(line);
    world.until_pushed("both have dealt with it", || {
        let done = world.json(&["list", "--state", "completed"]);
        (column(&done, "id").len() == 2).then_some(())
    });
    drain(&world, &script);
    let mut woken = Vec::from_iter(script.asked().iter().map(who));
    woken.sort();
    assert_eq!(woken, ["ceo", "ops_engineer"]);
    assert_has(
        script.last().text(),
        &["outage from monitor", &format!("and {dropped} more")],
    );
    world.out("verify");
}

#[test]
fn a_timed_event_waits_is_listed_and_can_be_withdrawn() {
    let (world, script) = (company(true), Script::of([say("handled")]));
    let later = world.json(&["emit", "crm", "contract", "--at", "2h"]);
    let id = later["id"].as_str().unwrap();
    assert_eq!(column(&world.json(&["schedule"]), "name"), [id]);
    world.out("emit crm deadline --at 2s");
    let _worker = team(&world, "one", &script, &[]);
    script.until_turn(1);
    assert_eq!(who(&script.last()), "coo");
    world.out(&format!("schedule --cancel {id}"));
    assert_eq!(world.json(&["schedule"]), json!([]));
    world
        .cli("emit crm x --at soon")
        .fails(2, "expected a time");
    world.cli("emit crm x --priority loud").fails(2, "priority");
}

#[test]
fn an_event_for_no_active_role_names_whom_to_hire() {
    let world = World::bare();
    world.out("init --team company");
    // With no hours, the test passes at any time of day.
    world.push(&[("agents/base.yaml", Some(b"temperature: 0.5\n"))]);
    let pull_request = r#"emit github new_pr --priority high --payload {"pr_number":188}"#;
    for flags in ["", " --dry-run", " --at 2h"] {
        assert_has(
            world.out(&format!("{pull_request}{flags}")),
            &["gitcrew hire reviewer"],
        );
    }
    assert_eq!(
        world.json(&["emit", "github", "new_pr"])["to_hire"],
        json!(["reviewer"])
    );
    assert!(world.states().is_empty());

    assert_row(
        &world.out("emit meeting standup --priority high"),
        &["coo", "wakes"],
    );
    world.out("hire reviewer");
    let printed = world.out(pull_request);
    assert_row(&printed, &["reviewer", "wakes"]);
    assert!(!printed.contains("gitcrew hire"), "{printed}");
}
