//! A flow's step with `each`.

use gitcrew::{Attempt, Executor, Failure, Location, Queue, Worker};
use serde_json::{Value, json};

use crate::support::{World, assert_has, column};

const FLOW: &str = "parameters: {list: {}, tone: {default: dry}}
steps:
  - {id: find, prompt: '{{ list }}'}
  - {id: visit, each: find, prompt: '{{ tone }} {{ item }}', max_retries: 0}
  - {id: sum, prompt: Gather, depends_on: visit}
";
/// Logs each input in `asked`, and echoes it. Fails on "dry Bern" until the file `go` exists.
const ECHO: &str = r#"w=$(cat); echo "$w" >> "$WORLD/asked"
[ "$w" != "dry Bern" ] || [ -e "$WORLD/go" ] || { echo closed >&2; exit 1; }; echo "$w""#;

fn run(flow: &str, list: &str) -> World {
    let world = World::new();
    world.write("f.yaml", flow);
    world
        .run(&[
            "flow",
            "run",
            "f.yaml",
            "--id=r",
            "--set",
            &format!("list={list}"),
        ])
        .ok();
    world
}

fn gathered(world: &World) -> Value {
    serde_json::from_str(&world.out("show r.visit --result")).unwrap()
}

#[test]
fn a_step_fans_out_and_only_its_failed_items_are_retried() {
    let world = run(FLOW, r#"["Oslo", "Bern", "{{ 7*7 }}"]"#);
    world.worker("w", ECHO, &["--drain"]).wait();
    assert_eq!(world.json(&["flow", "show", "r"])["state"], "failed");
    assert_has(
        world.task("r.visit"),
        &["1 of 3 items didn't complete", "closed"],
    );

    world.write("go", "");
    world.out("flow retry r");
    world.drain(ECHO);
    assert_eq!(world.json(&["flow", "show", "r"])["state"], "completed");
    assert_eq!(
        column(&gathered(&world), "item"),
        ["Oslo", "Bern", "{{ 7*7 }}"]
    );
    assert_eq!(
        column(&gathered(&world), "result"),
        ["dry Oslo", "dry Bern", "dry {{ 7*7 }}"]
    );
    assert_eq!(world.lines("asked")[4..], ["dry Bern", "Gather"]);
    assert_eq!(
        column(&world.json(&["export", "--group=r"]), "item"),
        ["Oslo", "Bern", "{{ 7*7 }}"]
    );
    world.out("verify");
}

#[test]
fn a_step_that_runs_again_has_the_items_of_the_new_list() {
    let world = run(FLOW, "a\nb\nc");
    world.drain(ECHO);
    world.out("archive");
    world.out("reset --downstream r.find");
    world.out("flow advance r find --result z");
    world.drain(ECHO);
    assert_eq!(gathered(&world), json!([{"item": "z", "result": "dry z"}]));
    assert_eq!(world.lines("asked")[7..], ["dry z", "Gather"]);
    assert_eq!(world.task("r.visit.3")["state"], "cancelled");
    assert_eq!(column(&world.json(&["export", "--group=r"]), "item"), ["z"]);
    world.out("wait --group r");
    assert_eq!(world.json(&["flow", "show", "r"])["state"], "completed");
    world.out("verify");
}

#[test]
fn steps_over_the_same_items_export_one_row_for_each_item() {
    let flow = FLOW.to_owned()
        + "  - {id: eat, each: visit, prompt: 'eat {{ item }} after {{ result }}'}\n";
    let world = run(&flow, "a\nb");
    world.drain(ECHO);
    assert_eq!(
        world.out("export --group r").trim_start_matches('\u{feff}'),
        "item,visit_result,result,state,error\na,dry a,eat a after dry a,completed,\nb,dry b,eat b after dry b,completed,\n"
    );
}

#[test]
fn a_declined_item_is_named_by_its_prompt_in_the_report_and_is_skipped_in_the_export() {
    let step = "  - {id: eat, each: visit, when: result is string, approval: before, prompt: 'eat at {{ item.town }}'}\n";
    let world = run(
        &(FLOW.to_owned() + step),
        r#"[{"town": "Oslo"}, {"town": "Rome"}]"#,
    );
    world.worker("w", ECHO, &["--drain"]).wait();
    assert_has(world.out("list"), &["  eat at Oslo", "  eat at Rome"]);
    world.out("reject r.eat.1 Closed");
    assert_has(world.out("show r.eat.1"), &["`gitcrew log r.eat.1`"]);
    assert_has(world.out("log r.eat.1"), &["Closed"]);
    world.out("approve r.eat.2");
    world.drain(ECHO);
    let rows = world.json(&["export", "--group=r"]);
    assert_eq!(column(&rows, "state"), ["skipped", "completed"]);
    assert_eq!(rows[0]["error"], "a person declined r.eat.1");
    for command in ["report --group r", "show r.eat.1"] {
        assert_has(
            world.out(command),
            &["eat at Oslo", "its start was rejected"],
        );
    }
}

#[test]
fn the_export_of_steps_over_other_items_names_the_step() {
    let flow = FLOW.replace("tone:", "meals: {default: [tea]}, tone:")
        + "  - {id: eat, each: meals, prompt: 'eat {{ item }}'}\n";
    let world = run(&flow, "a\nb");
    world.drain(ECHO);
    let rows = world.json(&["export", "--group=r"]);
    assert_eq!(column(&rows, "step"), ["r.eat", "r.visit", "r.visit"]);
    assert_eq!(column(&rows, "result"), ["eat tea", "dry a", "dry b"]);
    world.out("export --group r --output r.xlsx");
    let others = [
        "add",
        "--each=r.xlsx",
        "--group=again",
        "--sheet=r other tasks",
        "--input={{ result }}",
        "--dry-run",
    ];
    assert_eq!(
        column(&world.json(&others)["tasks"], "input"),
        ["a\nb", "Gather"]
    );
}

#[test]
fn a_step_goes_over_a_list_parameter() {
    let flow = "parameters: [list]\nsteps: [{id: visit, each: list, prompt: 'see {{ item }}'}]";
    for list in [
        r#"["Oslo, Norway", "{{ 7*7 }}"]"#,
        "Oslo, Norway\n{{ 7*7 }}\n",
    ] {
        let world = run(flow, list);
        assert_has(world.file("gitcrew.json"), &["\"format_version\": 2"]);
        world.drain(ECHO);
        let rows = world.json(&["export", "--group=r"]);
        assert_eq!(
            column(&rows, "result"),
            ["see Oslo, Norway", "see {{ 7*7 }}"]
        );
        let ambiguous = ["flow", "run", "f.yaml", "--set=list=Oslo, Bern"];
        world.run(&ambiguous).fails(1, "takes a JSON list");
    }
}

#[test]
fn an_empty_list_gathers_nothing_and_prose_fails_the_step() {
    let world = run(FLOW, "[]");
    world.drain(ECHO);
    assert_eq!(
        (gathered(&world), world.task("r.sum")["state"].clone()),
        (json!([]), json!("completed"))
    );

    let world = run(FLOW, "Sure:\n- a");
    world.worker("w", ECHO, &["--drain"]).wait();
    assert_has(world.task("r.visit"), &["mixes a list with other text"]);
    assert_eq!(
        world.states(),
        ["r.find completed", "r.sum pending", "r.visit failed"]
    );
}

#[test]
fn cancelling_the_run_cancels_its_items() {
    let world = run(&FLOW.replace("max_retries: 0", "type: far"), "a\nb");
    let _worker = world.start(&["work", "--agent=w", "--can=general", "--exec=cat"]);
    world.until_state("r.visit", "suspended");
    world.out("flow cancel r");
    assert_has(
        world.states().join(", "),
        &["r.visit cancelled, r.visit.1 cancelled, r.visit.2 cancelled"],
    );
}

#[test]
fn a_wrong_each_is_refused_with_its_line() {
    let world = World::bare();
    for (from, to, cause) in [
        ("each: find", "each: fnid", "no step has the id `fnid`"),
        (" {{ item }}", "", "must say which item"),
        ("each: find", "each: sum", "cycle"),
    ] {
        world.write("f.yaml", FLOW.replace(from, to));
        let ran = world.cli("check f.yaml");
        assert_eq!(ran.code, Some(1));
        assert_has(ran.stdout, &[cause]);
    }
}

struct Gathering;

impl Executor for Gathering {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let earlier = attempt
            .dependencies()
            .into_iter()
            .filter_map(|task| task.result());
        Ok(attempt.task().input() + &earlier.collect::<String>())
    }
}

#[tokio::test]
async fn the_next_step_of_a_programs_own_worker_is_given_the_results() {
    let flow = FLOW
        .replace("each: find", "each: find.towns")
        .replace("{{ item }}", "{{ name }}");
    let world = run(
        &flow,
        r#"{"towns": [{"name": "Oslo", "n": 1}], "lakes": []}"#,
    );
    let queue = Queue::open(Location::new(&world.repo, world.path("state-library")))
        .await
        .unwrap();
    Worker::new(&queue, "w")
        .can(["general"])
        .drain(true)
        .run(Gathering)
        .await
        .unwrap();
    assert_eq!(
        world.task("r.sum")["result"],
        "Gather[\n{\"item\":{\"name\":\"Oslo\",\"n\":1},\"result\":\"dry Oslo\"}\n]"
    );
}

#[test]
fn a_list_that_comes_out_the_same_has_nothing_run_again() {
    let world = run(FLOW, "a\nb");
    world.drain(ECHO);
    let retried = world.run(&["retry", "r.find"]).ok();
    let hint = [
        "If the new answer is the same",
        "--state stale --group 'r'`",
    ];
    assert_has(retried.stderr, &hint);
    world.drain(ECHO);
    assert_eq!(world.json(&["flow", "show", "r"])["state"], "completed");
    assert_eq!(world.lines("asked")[5..], ["a", "b"]);

    // An item that is corrected meanwhile isn't in what its step gathered.
    world.out("retry r.find");
    world.out("edit r.visit.1 --set result=mine");
    world.drain(ECHO);
    let shown = world.run(&["flow", "show", "r"]).ok();
    assert_has(shown.stderr, &["`gitcrew flow retry r`"]);
    world.out("flow retry r");
    world.drain(ECHO);
    assert_eq!(column(&gathered(&world), "result"), ["mine", "dry b"]);
    world.out("verify");
}

#[track_caller]
fn assert_only_rome_was_visited(world: &World) {
    let skipped = |item| json!({"item": item, "result": null, "skipped": true});
    let done = json!({"item": "Rome", "result": "dry Rome"});
    assert_eq!(
        gathered(world),
        json!([skipped("Oslo"), skipped("Bern"), done])
    );
    world.out("verify");
}

#[test]
fn cancelling_an_item_that_waits_or_has_failed_lets_the_run_go_on_without_it() {
    let flow = FLOW.replace("max_retries: 0", "max_retries: 0, approval: true");
    let world = run(&flow, "Oslo\nBern\nRome");
    world.worker("w", ECHO, &["--drain"]).wait();
    assert_has(world.out("cancel r.visit.1"), &["skipped r.visit.1"]);
    world.out("cancel r.visit.2");
    world.out("approve r.visit.3");
    world.drain(ECHO);
    assert_eq!(world.json(&["flow", "show", "r"])["state"], "completed");
    assert_only_rome_was_visited(&world);
}

#[test]
fn a_step_follows_its_items_when_a_person_skips_them_after_it_has_ended() {
    let world = run(FLOW, "Oslo\nBern\nRome");
    world.worker("w", ECHO, &["--drain"]).wait();
    assert_eq!(world.task("r.visit")["state"], "failed");
    assert_has(world.out("cancel r.visit.2"), &["r.visit goes on"]);
    world.drain(ECHO);
    assert_eq!(world.json(&["flow", "show", "r"])["state"], "completed");
    world.out("edit r.visit.1 --set state=skipped");
    world.out("flow retry r");
    world.drain(ECHO);
    assert_only_rome_was_visited(&world);
}

#[test]
fn a_failed_run_in_a_checkout_is_only_a_warning_there() {
    let world = run(FLOW, "Bern");
    world.worker("w", ECHO, &["--drain"]).wait();
    assert_eq!(world.run(&["check"]).code, Some(1));
    world.git(".", &["clone", "-q", &world.repo, "copy"]);
    assert_has(world.out("check copy"), &["which is failed", "0 errors"]);
    world.write(
        "copy/tasks/x.json",
        r#"{"input": "x", "depends_on": ["r.visit", "typo"]}"#,
    );
    assert_eq!(world.run(&["check", "copy"]).code, Some(1));
}

#[test]
fn a_key_that_only_other_items_have_is_not_defined() {
    let flow = "parameters: {list: {}}
steps:
  - {id: first, each: list, when: vip is not defined, prompt: 'first {{ name }}'}
  - {id: second, each: first, when: skipped is not defined, prompt: 'second {{ item.name }}'}
";
    let world = run(flow, r#"[{"name": "a"}, {"name": "b", "vip": true}]"#);
    world.drain(ECHO);
    assert_eq!(world.lines("asked"), ["first a", "second a"]);
    assert_has(world.out("show r.second.2"), &["an earlier step skipped"]);
}
