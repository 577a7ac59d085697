//! `gitcrew flow`, and `check` on flows, with no fleet.

use serde_json::json;

use super::{DIAMOND, states, world_with};
use crate::support::{World, assert_has, assert_row, column, project};

#[test]
fn a_run_can_be_taken_from_draft_to_completion_by_hand() {
    let world = world_with(&format!(
        "{DIAMOND}  - {{id: e, prompt: x, outputs: 'docs/{{{{ run_id }}}}.md'}}"
    ));
    let id = world.out("flow create f --set subject={{1+1}}");
    let id = id.trim();
    assert!(id.starts_with("four-steps-"), "{id}");
    assert_eq!(
        world.json(&["flow", "show", id])["steps"][0]["input"],
        "On {{1+1}}"
    );
    assert_eq!(world.json(&["list"]), json!([]));
    let flow = |line: &str| world.cli(&format!("flow {}", line.replace("RUN", id)));
    flow("advance RUN a --result x").fails(1, "is a draft");

    assert_eq!(flow("start RUN --json").ok().json()["state"], "active");
    flow("start RUN").fails(1, "is active already");
    assert_eq!(flow("ready RUN").ok().stdout, "a\ne\n");
    flow("advance RUN d --result x").fails(1, "waits for");
    flow("advance RUN z --result x").fails(1, "has no step `z`");
    flow("advance RUN a").fails(2, "--result");
    flow("advance RUN e --result x").fails(1, "was not produced");
    world.write("mine.md", "text");
    flow("advance RUN e --output docs/RUN.md=mine.md").ok();
    assert_eq!(world.file(&format!("docs/{id}.md")), "text");
    world
        .pipe("piped\n", &["flow", "advance", id, "a", "--result", "-"])
        .ok();
    assert_eq!(
        column(&flow("ready RUN --json").ok().json(), "step"),
        ["b", "c"]
    );

    flow("cancel RUN b").ok();
    assert_row(
        &flow("advance RUN c --error torn").ok().stdout,
        &["c", "failed", "torn"],
    );
    assert_eq!(
        states(&world, id),
        "failed: completed cancelled failed pending completed"
    );
    flow("cancel RUN").fails(1, "can't go from failed to cancelled");
    flow("retry RUN b").ok();
    for step in ["b", "c", "d"] {
        flow(&format!("advance RUN {step} --result fine")).ok();
    }
    let shown = flow("show RUN --json").ok().json();
    assert_eq!(shown["progress"], json!({"completed": 5, "total": 5}));
    assert_eq!(
        column(&shown["steps"], "result"),
        ["piped", "fine", "fine", "fine", ""]
    );
    assert_has(
        world.out(&format!("log {id}")),
        &["run created", "run failed", "run completed"],
    );
    world.out("verify");
}

#[test]
fn runs_are_listed_newest_first_and_filtered() {
    let world = world_with(DIAMOND);
    world.write("solo.json", r#"{"steps": [{"id": "only", "prompt": "x"}]}"#);
    world.out("flow run f --id first --set subject=x");
    world.out("flow create flows/f.yaml --id second --set subject=y");
    world.out("flow run solo.json --id third");
    for (flags, ids) in [
        ("--limit 9", &["third", "second", "first"][..]),
        ("--state active --limit 1", &["third"]),
        ("--state draft,failed", &["second"]),
        ("--flow f", &["second", "first"]),
        ("--flow SOLO", &["third"]),
    ] {
        assert_eq!(
            column(
                &world.cli(&format!("flow list {flags} --json")).ok().json(),
                "id"
            ),
            ids
        );
    }
    assert_row(&world.out("flow templates"), &["f", "4", "subject"]);
    assert_eq!(
        column(&world.json(&["list", "--group", "third"]), "id"),
        ["third.only"]
    );
}

#[test]
fn a_run_that_cannot_be_made_leaves_nothing_behind() {
    let world = world_with(DIAMOND);
    world.add(json!([{"id": "x.c"}, {"id": "member", "group": "batch"}]));
    world.out("flow run f --id taken --set subject=x");
    let before = world.commits();
    for (line, words) in [
        ("run f", "needs a value for `subject` (What it is about)"),
        ("run g", "there are: f"),
        ("run ./none.yaml", "none.yaml"),
        ("run f --set subject=x --id TAKEN", "already has it"),
        ("run f --set subject=x --id batch", "the group of member"),
        (
            "run f --set subject=x --id ../up",
            "can't be the id of a run",
        ),
        ("run f --set subject=x --id nul", "Windows"),
        ("run f --set subject=x --id x", "already has that id"),
        ("show takne", "did you mean \"taken\""),
    ] {
        assert_eq!(
            world.cli(&format!("flow {line}")).fails(1, words).stdout,
            ""
        );
    }
    assert_eq!(world.commits(), before);
}

#[test]
fn a_flow_with_only_names_disciplines_prompts_and_pairs_runs() {
    let world = World::new();
    let step = |id, name| json!({"id": id, "name": name, "discipline": "quick", "prompt": name});
    let flow = json!({
        "name": "weekly-notes",
        "description": "每周笔记",
        "steps": [step("pick", "选题"), step("look_a", "查找"), step("write", "写作")],
        "edges": [["pick", "look_a"], ["look_a", "write"]],
    });
    world.push(&[("flows/notes.json", Some(flow.to_string().as_bytes()))]);
    assert_has(
        world.cli("flow run weekly-notes --id r").ok().stderr,
        &["--can general"],
    );
    world.out("work --agent w --can general --exec cat --drain");
    assert_eq!(world.out("flow show r --wait"), "写作\n");
}

#[test]
fn check_covers_flows_and_runs_and_one_bad_file_stops_no_other() {
    let world = world_with(DIAMOND);
    let cyclic = format!("{DIAMOND}edges: [[d, b]]");
    world.push(&[
        ("flows/cyclic.yml", Some(cyclic.as_bytes())),
        ("flows/saved.yaml.txt", Some(DIAMOND.as_bytes())),
        (
            "runs/00/torn.json",
            Some(br#"{"state": "dozing", "steps": ["a"]}"#),
        ),
    ]);
    let found = [
        "flows/cyclic.yml:6:5: the steps form a cycle: b -> d -> b",
        "runs/00/torn.json:1:2: `state`: expected one of draft",
    ];
    for line in [
        "check",
        "check by-hand",
        "check by-hand/flows/cyclic.yml by-hand/runs/00/torn.json",
    ] {
        assert_has(world.cli(line).fails(1, "").stdout, &found);
    }
    assert_has(world.cli("check").stdout, &["saved.yaml.txt: not read"]);
    world
        .cli("flow run cyclic --set subject=x")
        .fails(1, "b -> d -> b");
    world.out("flow run f --id r --set subject=x");
    assert_has(world.cli("flow list").ok().stderr, &["1 run can't be read"]);
}

#[test]
fn the_example_and_the_flow_in_the_manual_pass_check() {
    let world = World::bare();
    let manual = std::fs::read_to_string(project("docs/flows.md")).unwrap();
    let yaml = manual
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next();
    world.write("manual.yaml", yaml.unwrap());
    let example = project("examples/research/flow.yaml");
    let checked = world.run(&["check", "manual.yaml", example.to_str().unwrap()]);
    assert_has(checked.ok().stdout, &["0 errors, 0 warnings"]);
}

#[test]
fn a_new_run_cannot_take_the_group_of_archived_tasks() {
    let world = World::with(json!([{"id": "old", "group": "r", "state": "completed"}]));
    world.out("archive");
    world.write("one.yaml", "steps: [{id: a, prompt: Go}]");
    world
        .cli("flow run one.yaml --id r")
        .fails(1, "it is the group of old");
}
