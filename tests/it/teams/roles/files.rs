//! How `check`, `agents` and a worker handle valid and invalid role files.

use serde_json::json;

use super::{WHO, assert_once, push, results, team, work};
use crate::support::{World, assert_has, assert_row};

#[test]
fn agents_shows_a_role_over_the_base_before_it_has_ever_run() {
    let guide = "alias: 小导\nrole: 带队\ncapabilities: Tour\nskills:\n  - name: files\n    description: 读写";
    let world = team(&[("base", "temperature: 0.2\nrole: any"), ("guide", guide)]);
    assert_row(&world.out("agents"), &["guide", "小导", "带队", "tour"]);
    let agents = world.json(&["agents"]);
    assert_eq!(agents.as_array().unwrap().len(), 1);
    let keys = ["temperature", "skills", "can_delegate", "last_seen"];
    assert_eq!(
        json!(keys.map(|key| agents[0][key].clone())),
        json!([0.2, ["files"], false, null])
    );
    world.add(json!([{"id": "a", "type": "tour"}]));
    assert_has(&world.task("a")["why"], &["guide can", "work --team"]);
}

#[test]
fn a_broken_role_holds_its_tasks_and_no_others_until_it_is_mended() {
    let good = "alias: 小导\ncapabilities: tour";
    let world = team(&[("guide", good), ("cook", "role: cooks")]);
    let worker = work(&world, &["--team", "--exec", WHO]);
    worker.until_logged("waiting for tasks");
    push(&world, &[("guide", &format!("{good}\nsystem_promt: Hi"))]);
    world.add(json!([
        {"id": "named", "agent": "guide"}, {"id": "aliased", "agent": "小导"},
        {"id": "typed", "type": "tour"}, {"id": "other", "agent": "cook"},
    ]));
    world.until_state("other", "completed");
    let why = "agents/guide.yaml, line 3, column 1: unknown key `system_promt`: did you mean `system_prompt`?";
    for id in ["named", "aliased", "typed"] {
        let task = world.task(id);
        assert_eq!(task["state"], "pending");
        assert_has(&task["why"], &[why]);
    }
    assert_has(world.out("status"), &["system_promt"]);
    assert_has(world.out("list --state held"), &["named", "typed"]);
    assert_has(world.out("agents"), &["paused", why]);
    let check = world.cli("check");
    assert_eq!(check.code, Some(1));
    assert_has(check.stdout, &["error: agents/guide.yaml:3:1"]);
    world.cli("claim named --agent guide").fails(1, why);
    worker.until_logged("system_promt");

    push(&world, &[("guide", good)]);
    for id in ["named", "aliased", "typed"] {
        assert_eq!(world.until_state(id, "completed")["result"], "guide");
    }
    assert_once(&worker.stderr(), "system_promt");
}

#[test]
fn a_broken_base_holds_every_role_even_by_its_alias_but_no_agent_without_one() {
    let world = team(&[("base", "model: [a"), ("guide", "alias: 小导")]);
    world.add(json!([{"id": "a", "agent": "小导"}, {"id": "b", "type": "job"}]));
    let drain = |agent| world.worker(agent, WHO, &["--drain"]).wait().ok().stderr;
    assert_once(&drain("小导"), "agents/base.yaml");
    assert_eq!(world.states(), ["a pending", "b pending"]);
    drain("plain");
    assert_eq!(results(&world, &["a", "b"]), ["-", "plain"]);
    assert_has(&world.task("a")["why"], &["guide's role", "base.yaml"]);
}

#[test]
fn check_names_what_is_wrong_between_files_and_in_local_ones() {
    let world = World::bare();
    for (file, yaml) in [
        ("twin.yaml", "role: a"),
        ("Twin.yml", "role: b"),
        ("one.yaml", "alias: same\navatar: a.png"),
        ("two.yaml", "alias: Same"),
        ("copied.yaml", "name: one"),
        ("notes.yaml.txt", "role: c"),
        ("._one.yaml", "\0\u{5}"),
    ] {
        world.write(&format!("q/agents/{file}"), yaml);
    }
    for path in ["q", "q/agents"] {
        let ran = world.run(&["check", path]);
        assert_eq!(ran.code, Some(1));
        let parts = [
            "q/agents/twin.yaml: agents/Twin.yml has the same name",
            "q/agents/two.yaml: another role is also called \"same\"",
            "warning: q/agents/one.yaml:2:1: unknown key `avatar`",
            "q/agents/copied.yaml:1:1: `name` is \"one\"",
            "warning: q/agents/notes.yaml.txt: not read",
            "4 roles read: 4 errors, 2 warnings",
        ];
        assert_has(ran.stdout, &parts);
    }
    assert_eq!(
        world.out("check q/agents/two.yaml"),
        "1 role read: 0 errors, 0 warnings\n"
    );
    world.write("draft.yaml", "name: any\ntemperature: hot");
    let problems = &world.cli("check draft.yaml --json").json()["problems"];
    assert_eq!(problems.as_array().unwrap().len(), 1);
    assert_eq!(problems[0]["line"], 2);
}
