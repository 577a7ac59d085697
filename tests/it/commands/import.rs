//! `gitcrew import`

use serde_json::json;

use crate::support::{World, assert_has, assert_row};

const BEADS: &str = r#"{"id":"bd-1","title":"Checkout","status":"open","issue_type":"epic"}
{"id":"bd-1.1","title":"Cart","description":"$(touch ran)","status":"open","priority":3,"dependencies":[{"depends_on_id":"bd-1","type":"parent-child"}]}
{"id":"bd-2","title":"Announce","status":"open","dependencies":[{"depends_on_id":"bd-1","type":"blocks"},{"depends_on_id":"bd-3","type":"blocks"}]}
{"id":"bd-3","title":"Old","status":"closed"}
{"id":"bd-4","title":"Busy","status":"in_progress","assignee":"\u001b[2Jagent-a"}
{"id":"bd-5","title":"Urgent","status":"open","priority":0}
{"id":"bd-6","title":"Deleted","status":"tombstone"}
"#;
const LOGGED: &str = r#"echo "$GITCREW_TASK_ID" >> "$WORLD/order"; cat"#;

#[test]
fn a_backlog_is_rehearsed_imported_worked_through_and_imported_again() {
    let world = World::new();
    world.write(".beads/issues.jsonl", BEADS);
    let commits = world.commits();
    let rehearsed = world.out("import . --dry-run");
    assert_row(&rehearsed, &["bd-2", "blocked", "<- bd-1, bd-3"]);
    assert_has(
        &rehearsed,
        &[
            "6 to add",
            "2 ready, 1 blocked, 1 held, 1 container, 1 finished",
            "bd-4: \\u{1b}[2Jagent-a has it in progress",
            "bd-6: deleted at the source",
        ],
    );
    assert_eq!(world.commits(), commits);

    world.out("import .beads/issues.jsonl --type job");
    world.drain(LOGGED);
    assert_eq!(world.lines("order"), ["bd-5", "bd-1.1", "bd-2"]);
    assert_has(
        world.out("show bd-1.1"),
        &["bd-1.1 in .beads/issues.jsonl", "$(touch ran)"],
    );
    assert_eq!(world.task("bd-1")["state"], "completed");

    let commits = world.commits();
    let again = world.pipe(BEADS, &["import", "-", "--json"]).ok().json();
    assert_eq!(
        again["backlogs"][0]["changes"]["unchanged"]
            .as_array()
            .unwrap()
            .len(),
        6
    );
    assert_eq!(world.commits(), commits);
    world.out("release bd-4");
    world.drain(LOGGED);
    assert_eq!(world.lines("order")[3..], ["bd-4"]);
    world.out("wait --group beads");
    assert_has(world.out("verify"), &["no violations"]);
}

#[test]
fn a_plans_documents_are_attached_and_a_cancelled_item_fails_no_wait() {
    let world = World::new();
    world.write(
        "specs/001-cart/tasks.md",
        "## Phase 1\n- [ ] T001 Add the cart\n",
    );
    let spec = "A cart holds items.";
    world.write("specs/001-cart/spec.md", spec);
    world.out("import specs");
    let attached = &world.task("001-cart-T001")["inputs"][0];
    assert_eq!(world.file(attached.as_str().unwrap()), spec);
    let issues =
        json!([{"number": 1, "title": "No", "state": "CLOSED", "stateReason": "NOT_PLANNED"}]);
    world.pipe(&issues.to_string(), &["import", "-"]).ok();
    world.out("wait --group gh");
}

#[test]
fn each_refusal_names_the_way_on() {
    let world = World::new();
    world.write("plan.md", "- [ ] Write it\n");
    world.write("issues.jsonl", BEADS);
    world.write(
        "prd.json",
        r#"{"description": "A shop", "userStories": []}"#,
    );
    world.write("notes.txt", "Nothing to do\n");
    for (line, words) in [
        ("add --file plan.md --type job", "`gitcrew import plan.md`"),
        (
            "add --file issues.jsonl --type job",
            "`gitcrew import issues.jsonl`",
        ),
        (
            "add --file prd.json --type job",
            "`gitcrew import prd.json`",
        ),
        ("import notes.txt", "Spec Kit"),
        ("import plan.md --priority soon", "expected low, normal"),
    ] {
        world.cli(line).fails(1, words);
    }
    world
        .cli("import plan.md --set state=completed")
        .fails(2, "`state` can't be set");
    assert!(world.states().is_empty());
}
