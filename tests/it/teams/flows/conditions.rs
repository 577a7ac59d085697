//! Flows that branch: the newsroom example, conditions on items, and results in prompts.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::json;

use super::{states, world_with};
use crate::support::script::{Script, say};
use crate::support::{Process, World, assert_has, column, project};

/// Runs the example with a reviewer that says no `noes` times. Returns the model's prompts.
fn newsroom(noes: usize, is_fit: bool, press: &str) -> (World, Vec<String>) {
    let (world, reviews) = (World::new(), AtomicUsize::new(0));
    let script = Script::new(move |asked| match asked.task() {
        task if task.contains("You are reviewing") => say(
            &json!({"approve": reviews.fetch_add(1, Relaxed) >= noes, "notes": "Name a source"})
                .to_string(),
        ),
        task if task.contains("any age") => {
            say(&json!({"reason": "It is rude", "ok": is_fit}).to_string())
        }
        task if task.contains("Name a source") => say("Tea, {{ subject }}, says Lu Yu"),
        task if task.contains("Write a post") => say("Tea is good"),
        _ => say("Dear editor"),
    });
    let flow = project("examples/newsroom/flow.yaml");
    world
        .run(&[
            "flow",
            "run",
            flow.to_str().unwrap(),
            "--id",
            "tea",
            "--set",
            "subject=tea",
        ])
        .ok();
    let mut desk = world.gitcrew(&[
        "work",
        "--agent",
        "desk",
        "--can",
        "write,review",
        "--poll",
        "100ms",
    ]);
    let _desk = Process::start(
        desk.args(script.flags())
            .env("GITCREW_HOME", world.path("desk")),
    );
    let _press = world.start(&[
        "work", "--agent", "press", "--can", "publish", "--poll", "100ms", "--exec", press,
    ]);
    world.cli("wait --group tea --poll 100ms");
    world.out("verify");
    (
        world,
        Vec::from_iter(script.asked().iter().map(|asked| asked.text())),
    )
}

#[test]
fn the_example_is_sent_back_once_passes_and_is_published() {
    let (world, prompts) = newsroom(1, true, "cat");
    assert_eq!(
        states(&world, "tea"),
        "completed: completed completed completed skipped skipped"
    );
    assert_eq!(
        world.task("tea.publish")["result"],
        "Tea, {{ subject }}, says Lu Yu"
    );
    assert_eq!(prompts.len(), 5);
    assert_has(
        &prompts[1],
        &[
            "100 words on tea",
            "Tea is good",
            "no source",
            r#""approve""#,
        ],
    );
    assert_eq!(prompts[1].matches("Tea is good").count(), 1);
    assert_has(
        world.out("show tea.draft"),
        &[
            "Round 1 (tea.draft.review-1): turned down by desk: Name a source",
            "Round 2",
            "passed by desk",
        ],
    );
    assert_has(
        world.out("flow show tea"),
        &[
            "3 of 5 steps completed, and 2 skipped",
            "its `when` is false",
        ],
    );
    assert_has(
        world.out("graph"),
        &[
            "tea.publish (after_failure)",
            "tea.draft (review)",
            "when steps.classify",
        ],
    );
    assert_has(world.out("status"), &["Done.", "2 skipped"]);
    assert_has(world.file("gitcrew.json"), &[r#""format_version": 2"#]);
    world.out("wait --group tea");
    world.out("archive");
    assert_eq!(
        column(&world.json(&["list", "--state", "skipped"]), "id").len(),
        2
    );
}

#[test]
fn the_example_makes_no_needless_call_is_shelved_and_reports_a_failure() {
    assert_eq!(newsroom(0, true, "cat").1.len(), 3);

    let (world, prompts) = newsroom(0, false, "cat");
    assert_eq!(
        states(&world, "tea"),
        "completed: completed completed skipped completed skipped"
    );
    assert_has(&prompts[3], &["was shelved: It is rude"]);

    let (world, prompts) = newsroom(0, true, "echo The press is jammed >&2; exit 1");
    assert_eq!(
        states(&world, "tea"),
        "failed: completed completed failed skipped completed"
    );
    assert_has(&prompts[3], &["tea.publish failed", "The press is jammed"]);
}

#[test]
fn each_item_is_decided_by_itself_and_a_skipped_one_stays_skipped() {
    let world = world_with(
        r#"parameters: {least: {default: 5}}
steps:
  - {id: the-list, prompt: '[{"name": "a", "size": 9}, {"name": "b", "size": 1}]'}
  - {id: style, prompt: bold}
  - {id: big, each: the-list, depends_on: style, when: item.size > least, prompt: '{{ name }} in {{ steps.style.result }}'}
  - {id: again, each: big, prompt: 'again {{ result }}'}
  - {id: huge, each: the-list, when: size > 99, prompt: '{{ item }}'}
  - {id: never, each: the-list, when: least > 99, prompt: '{{ item }}'}
  - {id: sum, depends_on: [huge, never], prompt: Sum up}
"#,
    );
    world.out("flow run f --id r");
    world.drain(r#"echo "$GITCREW_TASK_ID" >> "$WORLD/ran"; cat"#);
    assert_eq!(
        states(&world, "r"),
        "completed: completed completed completed completed skipped skipped skipped"
    );
    let mut ran = world.lines("ran");
    ran.sort();
    assert_eq!(ran, ["r.again.1", "r.big.1", "r.style", "r.the-list"]);
    let rows = world.json(&["export", "--group", "r"]);
    assert_eq!(column(&rows, "state"), ["completed", "skipped"]);
    assert_has(&rows[0], &["again a in bold"]);
    world.out("verify");
}

#[test]
fn check_finds_a_step_that_is_not_before_the_one_that_uses_it() {
    let world = World::new();
    for (step, why) in [
        ("when: steps.a.result", "it uses `a`, which isn't before it"),
        (
            "when: steps.aa.result, depends_on: a",
            "no step has the id `aa`",
        ),
        ("when: steps.a.ok, depends_on: a", "a step has `result`"),
        (
            "when: topic, depends_on: a",
            "none of the flow's `parameters`",
        ),
        (
            "when: 'steps.a.result ==', depends_on: a",
            "isn't a Jinja expression",
        ),
        (
            "name: '{{ steps.a.result }}', depends_on: a",
            "only `prompt` and `when`",
        ),
        ("after_failure: b", "cycle"),
        ("after_failure: a, depends_on: a", "would never run"),
        ("if: steps.a.result", "did you mean `when`?"),
        ("review: {rounds: 0}", "from 1 to 20"),
        ("review: Be strict", "expected the reviewer's type"),
    ] {
        world.write(
            "flows/f.yaml",
            format!("steps:\n- {{id: a, prompt: x}}\n- {{id: b, prompt: y, {step}}}\n"),
        );
        assert_has(
            world.cli("check flows/f.yaml").fails(1, "").stdout,
            &["f.yaml:3", why],
        );
    }
}

#[test]
fn an_item_or_a_step_that_is_mended_reaches_the_later_steps_and_nothing_else_is_paid_for() {
    let world = world_with(
        "parameters: {sizes: {default: [3, 1]}}
steps:
  - {id: big, each: sizes, when: item > 1, prompt: 'size {{ item }}'}
  - {id: all, depends_on: big, prompt: '{{ steps.big.text }}'}
",
    );
    let work = || world.drain(r#"echo "$GITCREW_TASK_ID" >> "$WORLD/ran"; cat"#);
    world.out("flow run f --id r");
    work();
    assert_has(
        world.out("edit r.big.2 --unset when"),
        &["made r.all stale"],
    );
    work();
    assert_has(&world.task("r.big")["result"], &["size 3", "size 1"]);
    assert_eq!(world.task("r.all")["input"], "{{ steps.big.text }}");
    world.out("reset r.big.2 --downstream");
    work();
    assert_has(&world.task("r.all")["result"], &["size 3", "size 1"]);
    assert_eq!(
        world.lines("ran"),
        ["r.big.1", "r.all", "r.big.2", "r.big.2", "r.all"]
    );

    world
        .run(&[
            "edit",
            "r.big",
            "--input",
            "small {{ item }} {{ item.x }}",
            "--set",
            "when=item < 2",
        ])
        .ok();
    world.out("reset r.big --downstream");
    work();
    assert_eq!(world.task("r.big.1")["state"], "skipped");
    assert_has(&world.task("r.big.2")["why"], &["`item` has no `x`"]);
    world.out("verify");
}
