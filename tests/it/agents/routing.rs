//! `worker.toml` maps task types to executors, and is reloaded when it changes.

use serde_json::json;

use crate::support::script::{Script, say};
use crate::support::{GATED, World, assert_has};

const WORK: [&str; 7] = [
    "work",
    "--agent",
    "w",
    "--poll",
    "100ms",
    "--config",
    "worker.toml",
];

#[test]
fn each_type_goes_to_its_own_executor_and_the_rest_to_the_usual_one() {
    let tasks = ["Shout", "chat", "other", "unknown"]
        .map(|kind| json!({"id": kind, "type": kind, "input": "quiet"}));
    let world = World::with(json!(tasks));
    let script = Script::of([say("From the model.")]);
    let toml = format!(
        "can = 'other'\nexec = 'echo usual'\n[types.SHOUT]\nexec = 'tr a-z A-Z'\n[types.chat]\nmodel = 'm'\nbase_url = '{}'",
        script.url()
    );
    world.write("worker.toml", toml);
    world
        .run(&[&WORK[..], &["--drain", "--can", "shout"]].concat())
        .ok();
    assert_eq!(
        world.states(),
        [
            "Shout completed",
            "chat pending",
            "other pending",
            "unknown pending"
        ]
    );
    world.run(&[&WORK[..], &["--drain"]].concat()).ok();
    let results = ["Shout", "chat", "other", "unknown"].map(|id| world.task(id)["result"].clone());
    assert_eq!(
        json!(results),
        json!(["QUIET", "From the model.", "usual", null])
    );
    assert_eq!(
        world.json(&["agents"])[0]["capabilities"],
        json!(["shout", "other", "chat"])
    );
}

#[test]
fn a_change_applies_to_the_next_task_and_a_broken_file_changes_nothing() {
    let world = World::with(json!([{"id": "running"}, {"id": "new", "type": "more"}]));
    world.write("worker.toml", format!("[types.job]\nexec = '''{GATED}'''"));
    let worker = world.start(&WORK);
    world.until_started(1);
    world.write(
        "worker.toml",
        "[types.job]\nexec = 'echo second'\n[types.more]\nexec = 'echo more'",
    );
    worker.until_logged("reloaded");
    world.write("go", "");
    assert_eq!(world.until_state("new", "completed")["result"], "more");
    assert_eq!(world.task("running")["result"], "done");

    world.write("worker.toml", "[types.job]\nexce = 'echo third'");
    worker.until_logged("the old settings stay");
    assert_has(worker.stderr(), &["line 2", "exce"]);
    world.add(json!([{"id": "later"}]));
    assert_eq!(world.until_state("later", "completed")["result"], "second");
}

#[test]
fn a_key_that_arrives_with_a_reload_is_kept_out_of_the_queue() {
    let world = World::new();
    world.write(
        "worker.toml",
        "can = 'job'\nexec = 'echo \"$NEW_KEY\"'\nenv_file = '.env'",
    );
    world.write(".env", "");
    let worker = world.start(&WORK);
    worker.until_logged("waiting for tasks");
    world.write(".env", "NEW_KEY=sk-rotated-12345678");
    worker.until_logged("reloaded");
    world.add(json!([{"id": "a"}]));
    assert_eq!(world.until_state("a", "completed")["result"], "[redacted]");
}

#[test]
fn a_setting_that_the_executor_would_ignore_is_refused() {
    let world = World::new();
    for (toml, words) in [
        ("exec = 'cat'\ntools = true", "`tools` is a setting of"),
        (
            "model = 'ollama/m'\n[limits]\nturns = 3",
            "`limits` is a setting of a model with `tools`",
        ),
        (
            "tools = true\n[types.a]\nmodel = 'ollama/m'",
            "inherits nothing",
        ),
        ("exec = 'cat'\nmodel = 'ollama/m'", "`exec` can't go with"),
        (
            "[types.a]\nexec = 'cat'\n[types.A]\nexec = 'cat'",
            "is given twice",
        ),
        (
            "exec = 'cat'\n[repos.api]\nmerge = 'main'",
            "[repos.api] needs a `url`",
        ),
        (
            "[types.a]\nmax_tokens = 3",
            "[types.a]: say what does the work",
        ),
    ] {
        world.write("worker.toml", toml);
        world.run(&WORK).fails(2, words);
    }
}

#[test]
fn a_task_whose_check_no_worker_has_is_left_alone_and_both_sides_say_why() {
    let world = World::with(json!([{"id": "a", "check": "tests"}, {"id": "b", "depends_on": "a"}]));
    assert_has(
        world.drain("cat").stderr,
        &["leaves a", "no \"tests\" under [checks]"],
    );
    assert_has(
        world.task("a")["why"].clone(),
        &["it needs a worker whose worker.toml has"],
    );
    world
        .cli("claim a --agent me")
        .fails(1, "only a worker can enforce");
    assert_eq!(world.states(), ["a pending", "b pending"]);
}

#[test]
fn a_mistake_in_the_file_is_named_before_anything_is_claimed() {
    let world = World::with(json!([{"id": "a"}]));
    for (toml, words) in [
        ("tool = true", "unknown field `tool`: did you mean `tools`?"),
        ("slots = 'many'", "expected a whole number"),
        (
            "tools = true\n[computer]\nread_only = ['/nope']",
            "[computer]: ",
        ),
    ] {
        world.write(
            "worker.toml",
            format!("can = 'job'\nmodel = 'ollama/m'\n{toml}"),
        );
        world.run(&WORK).fails(1, words);
    }
    assert_eq!(world.states(), ["a pending"]);
}
