//! A person sends a step back, corrects it or turns an item down, and the rest of the run follows.

use serde_json::json;

use super::{states, world_with};
use crate::support::{Process, World, assert_has, column, until};

const POST: &str = "
defaults: {type: job}
steps:
  - {id: draft, prompt: cat $WORLD/text}
  - {id: risk, depends_on: draft, prompt: grep -q cure $WORLD/text && echo yes || echo no}
  - {id: publish, type: press, depends_on: risk, when: not steps.risk.result, prompt: '{{ steps.draft.result }}'}
  - {id: sign_off, type: press, depends_on: risk, when: steps.risk.result, approval: before, prompt: '{{ steps.draft.result }}'}
";

fn write(world: &World, text: &str) {
    world.write("text", text);
    world.out("work --can job --exec sh --drain");
}

/// Runs whatever may be published, and returns all that has been.
fn publish(world: &World) -> Vec<String> {
    let press = r#"(cat; echo) | tee -a "$WORLD/posts""#;
    world
        .run(&[
            "work",
            "--agent=press",
            "--can=press",
            "--exec",
            press,
            "--drain",
        ])
        .ok();
    world.lines("posts")
}

#[test]
fn a_new_draft_gets_neither_the_old_drafts_verdict_nor_its_approval() {
    let world = world_with(POST);
    world.out("flow run f --id r");
    write(&world, "Tea is nice");
    assert_has(world.out("retry r.draft"), &["made r.risk stale"]);
    write(&world, "Tea is a cure");
    assert_eq!(publish(&world), [""; 0]);

    world.out("flow retry r");
    write(&world, "Tea is a cure");
    assert_eq!(publish(&world), [""; 0]);
    world.out("approve r.sign_off");
    world
        .run(&["edit", "r.draft", "--set", "result=Tea is a miracle"])
        .ok();
    world.out("retry --state stale");
    write(&world, "Tea is a cure");
    assert_eq!(publish(&world), [""; 0]);

    world.out("approve r.sign_off");
    assert_eq!(publish(&world), ["Tea is a miracle"]);
    assert_eq!(
        states(&world, "r"),
        "completed: completed completed skipped completed"
    );
    world.out("verify");
}

#[test]
fn outside_a_flow_an_approval_ends_with_the_result_that_it_was_given_for() {
    let world =
        World::with(json!([{"id": "a"}, {"id": "b", "depends_on": "a", "approval": "before"}]));
    world.drain("cat");
    world.out("approve b");
    world.out("retry a");
    world.drain("cat");
    assert_eq!(world.states(), ["a completed", "b pending"]);
}

#[test]
fn an_item_whose_start_is_rejected_is_skipped_and_the_run_goes_on() {
    let world = world_with(
        "
parameters: {words: {default: [a, b]}}
defaults: {type: job}
steps:
  - {id: one, each: words, prompt: 'do {{ item }}', approval: before}
  - {id: sum, depends_on: one, prompt: sum}
  - {id: alert, after_failure: one, prompt: alert}",
    );
    world.out("flow run f --id r");
    world.drain("cat");
    world.out("approve r.one.1");
    assert_has(world.out("reject r.one.2 no"), &["now skipped"]);
    world.drain("cat");
    assert_eq!(
        states(&world, "r"),
        "completed: completed completed skipped"
    );
    let items = &world.task("r.one")["result"];
    assert_eq!(
        (&items[0]["result"], &items[1]["skipped"]),
        (&json!("do a"), &json!(true))
    );
    world.out("verify");
}

#[test]
fn a_retry_note_outlasts_a_round_of_review_and_reaches_the_reviewer() {
    let world = World::with(json!([{"id": "a", "review": "job"}]));
    let work = r#"case $GITCREW_TASK_ID in
        *review-2) cat >"$WORLD/review"; echo '{"approve": false, "notes": "Shorter"}';;
        *review-*) echo '{"approve": true}';;
        *) cp "$GITCREW_BRIEFING_FILE" "$WORLD/briefing"; echo Draft $GITCREW_ATTEMPT;; esac"#;
    world.drain(work);
    world
        .run(&["retry", "a", "--note", "Mention the price"])
        .ok();
    world.drain(work);
    assert_eq!(column(&world.task("a")["attempts"], "outcome").len(), 3);
    assert_has(world.lines("review").concat(), &["Mention the price"]);
    assert_has(
        world.lines("briefing").concat(),
        &["Shorter", "Mention the price"],
    );
}

const REPLIES: &str = "
parameters: {words: {default: [a, b, c]}}
defaults: {type: job}
steps:
  - {id: tone, prompt: cat $WORLD/text}
  - {id: draft, each: words, prompt: 'echo {{ item }}'}
  - {id: send, type: press, each: draft, prompt: '{{ result }}', approval: before}
";

#[test]
fn a_corrected_item_reaches_its_later_item_and_the_others_are_not_sent_again() {
    for is_finished in [false, true] {
        let world = world_with(REPLIES);
        world.out("flow run f --id r");
        write(&world, "warm");
        world.out("approve r.send.1");
        world.out("reject r.send.2 no");
        if is_finished {
            world.out("approve r.send.3");
        }
        let mut sent = publish(&world);

        world.out("edit r.draft.3 --set result=C");
        world.out("retry --state stale");
        write(&world, "warm");
        assert_eq!(
            column(&world.json(&["list", "--state=waiting"]), "id"),
            ["r.send.3"]
        );
        world.out("approve --group r");
        sent.push("C".to_owned());
        assert_eq!(publish(&world), sent);
        assert_eq!(world.task("r.send.2")["state"], "skipped");
        world.out("verify");
    }
}

#[test]
fn items_run_again_if_a_step_that_they_quote_changes_or_their_own_step_is_retried() {
    let quote = "  - {id: quote, each: draft, depends_on: tone, \
        prompt: 'echo {{ result }} {{ steps.tone.result }} >>$WORLD/quoted'}";
    let world = world_with(&(REPLIES.to_owned() + quote));
    let quote = || {
        write(&world, "warm");
        let quoted = world.lines("quoted").join(", ");
        world.write("quoted", "");
        quoted
    };
    world.out("flow run f --id r");
    assert_eq!(quote(), "a warm, b warm, c warm");
    world.out("edit r.draft.3 --set result=C");
    world.out("retry --state stale");
    assert_eq!(quote(), "C warm");
    world.out("retry r.quote");
    assert_eq!(quote(), "a warm, b warm, C warm");

    world.out("edit r.draft.1 --set result=A");
    world.out("edit r.tone --set result=cold");
    world.out("retry --state stale");
    assert_eq!(quote(), "A cold, b cold, C cold");
    world.out("verify");
}

const NOTICES: &str = "
defaults: {type: job}
steps:
  - {id: scan, prompt: cat $WORLD/text}
  - {id: draft, each: scan, approval: before, prompt: 'echo {{ item }} | tee -a $WORLD/paid'}
  - {id: send, type: press, each: draft, prompt: '{{ result }}', approval: before}
";

#[test]
fn an_item_keeps_its_answer_correction_and_rejection_wherever_it_moves_in_the_list() {
    let world = world_with(NOTICES);
    let relist = |list: &str| {
        world.out("retry r.scan");
        write(&world, list);
        world.out("flow retry r");
        write(&world, list);
    };
    let waiting = || column(&world.json(&["list", "--state=waiting"]), "id").join(" ");
    let go_on = || {
        world.out("approve --group r");
        write(&world, "");
    };
    let gathered = |id: &str| -> serde_json::Value {
        serde_json::from_str(&world.out(&format!("show {id} --result"))).unwrap()
    };
    let results = || gathered("r.send").as_array().unwrap().len();
    world.out("flow run f --id r");
    write(&world, "a\nb\nc\nd");
    go_on();
    world.out("edit r.draft.3 --set result=C");
    write(&world, "");
    world.out("reject r.send.4 no");
    world.out("approve --group r");
    assert_eq!(publish(&world), ["a", "b", "C"]);

    relist("new\nd\nc\nunwanted\na");
    assert_eq!(waiting(), "r.draft.5 r.draft.6");
    world.out("reject r.draft.6 no");
    go_on();
    assert_eq!(waiting(), "r.send.5");
    world.out("approve --group r");
    assert_eq!(publish(&world), ["a", "b", "C", "new"]);
    assert_eq!(results(), 5);

    // Correcting an item gathers the list again, in its new order.
    world.out("edit r.draft.1 --set result=A");
    write(&world, "");
    let drafts = gathered("r.draft");
    assert_eq!(column(&drafts, "item"), ["new", "d", "c", "unwanted", "a"]);
    world.out("flow retry r");
    write(&world, "");
    assert_eq!(waiting(), "r.send.1");
    world.out("approve --group r");
    publish(&world);

    relist("b\nc");
    assert_eq!(publish(&world), ["a", "b", "C", "new", "A"]);
    assert_eq!((waiting(), results()), (String::new(), 2));
    assert_eq!(world.lines("paid"), ["a", "b", "c", "d", "new"]);
    let table = world.out("export --group r --format csv");
    assert_eq!(table.lines().filter(|it| it.contains("new")).count(), 0);
    world.out("verify");
}

#[test]
fn notes_on_a_step_on_its_items_and_in_a_rejection_reach_every_later_run() {
    let world = world_with(
        "
defaults: {type: job}
steps:
  - {id: scan, type: list, prompt: cat $WORLD/text}
  - {id: note, each: scan, prompt: '{{ item }}'}
  - {id: sum, depends_on: note, prompt: sum, approval: true}
",
    );
    // Each run logs its id and the notes that it was given.
    let log = r#"echo $GITCREW_TASK_ID $(grep '"retry_note"' "$GITCREW_TASK_FILE" | grep -o 'NOTE.') |
        tee -a "$WORLD/told""#;
    let told = || {
        world.write("told", "");
        world
            .run(&["work", "--can=job", "--exec", log, "--drain"])
            .ok();
        let mut told = world.lines("told");
        told.sort();
        told.join(", ")
    };
    let list = |text: &str| {
        world.write("text", text);
        world.out("work --agent lister --can list --exec sh --drain");
    };
    world.out("flow run f --id r");
    list("a\nb");
    assert_eq!(told(), "r.note.1, r.note.2, r.sum");
    world.out("reject r.sum NOTEs");
    assert_eq!(told(), "r.sum NOTEs");
    world.out("approve r.sum");
    world.out("retry r.note.1 --note NOTEa");
    assert_eq!(told(), "r.note.1 NOTEa");
    world.out("flow retry r");
    assert_eq!(told(), "r.sum NOTEs");
    world.out("approve r.sum");

    world.out("retry r.note --note NOTEx");
    assert_eq!(told(), "r.note.1 NOTEa NOTEx, r.note.2 NOTEx");
    world.out("retry r.scan");
    list("c\na\nb");
    world.out("retry r.note");
    assert_eq!(told(), "r.note.3 NOTEx");
    world.out("retry r.scan");
    list("b\na");
    world.out("retry r.note --note NOTEy");
    assert_eq!(told(), "r.note.1 NOTEa NOTEy, r.note.2 NOTEy");
    world.out("verify");
    world.out("reset r.note");
    assert_eq!(told(), "r.note.1, r.note.2");
}

#[test]
fn the_items_after_one_that_was_removed_are_still_gathered() {
    let world = world_with(REPLIES);
    world.out("flow run f --id r");
    write(&world, "warm");
    world.push(&[("tasks/r.draft.2.json", None)]);
    let edited = world.out("edit r.draft.3 --set result=C");
    assert_has(edited, &["edited r.draft.3", "r.draft is now suspended"]);
    write(&world, "warm");
    assert_eq!(
        column(&world.task("r.draft")["result"], "result"),
        ["a", "C"]
    );
}

#[test]
fn an_item_is_the_same_however_its_json_is_spelled() {
    let world = world_with(
        "
defaults: {type: job}
steps:
  - {id: list, prompt: cat $WORLD/text}
  - {id: draft, each: list, prompt: 'echo {{ item.tags }}'}
  - {id: send, type: press, each: draft, prompt: '{{ item.name }}', approval: before}
",
    );
    world.out("flow run f --id r");
    write(&world, r#"[{"name":"a","tags":["é",1.0]}]"#);
    world.out("approve --group r");
    assert_eq!(publish(&world), ["a"]);
    let respelled = r#"[ {"tags": [ "\u00e9", 1.0 ], "name": "a"}, {"name": "b", "tags": []} ]"#;
    world.out("retry r.list");
    write(&world, respelled);
    world.out("flow retry r");
    write(&world, respelled);
    world.out("approve --group r");
    assert_eq!(publish(&world), ["a", "b"]);
}

#[test]
fn a_waiting_result_that_turns_stale_is_retried_with_its_last_note() {
    let world = world_with(
        "
defaults: {type: job}
steps:
  - {id: draft, prompt: cat $WORLD/text}
  - {id: guide, depends_on: draft, approval: true, prompt: echo guide}
",
    );
    world.out("flow run f --id r");
    write(&world, "one");
    world.out("reject r.guide shorter");
    write(&world, "one");

    for (text, retry) in [("two", "flow retry r"), ("three", "retry --state stale")] {
        world.out(&format!("edit r.draft --set result={text}"));
        assert_has(world.out("show r.guide"), &["gitcrew retry r.guide"]);
        world.out(retry);
        assert_eq!(world.task("r.guide")["retry_note"], "shorter");
        write(&world, text);
        assert_eq!(world.task("r.guide")["state"], "waiting");
    }
    world.out("approve r.guide");
    world.out("verify");
}

#[test]
fn an_item_whose_file_is_broken_fails_its_step_and_is_not_left_out() {
    let world = world_with(REPLIES);
    world.out("flow run f --id r");
    write(&world, "warm");
    let file = "tasks/r.draft.2.json";
    let sound = world.git(&world.repo, &["show", &format!("HEAD:{file}")]);
    world.push(&[(file, Some(b"{"))]);
    world.out("edit r.draft.3 --set result=C");
    world.run(&["work", "--can=job", "--exec=sh", "--drain"]);
    assert_has(
        world.out("show r.draft"),
        &["failed", file, "can't be read"],
    );

    world.push(&[(file, Some(sound.as_bytes()))]);
    world.out("flow retry r");
    write(&world, "warm");
    assert_eq!(
        column(&world.task("r.draft")["result"], "result"),
        ["a", "b", "C"]
    );
}

#[test]
fn a_correction_of_one_item_leaves_the_later_steps_other_items_running_approved_or_failed() {
    let world = world_with(
        r#"
defaults: {type: job}
steps:
  - {id: list, prompt: 'printf "a\nb\nc\nd\n"'}
  - {id: one, each: list, prompt: 'printf {{ item }}'}
  - {id: two, each: one, prompt: 'printf {{ result }}'}
  - {id: post, each: two, type: press, approval: before, max_retries: 0, prompt: '{{ result }}'}
"#,
    );
    world.out("flow run f --id r");
    write(&world, "");
    world.out("approve r.post.1");
    world.out("approve r.post.2");
    let press = r#"w=$(cat); echo $w >> "$WORLD/posts"; [ $w != b ] || exit 1
        until [ -e "$WORLD/go" ]; do sleep 0.05; done"#;
    let flags = ["work", "--agent=press", "--can=press", "--slots=2"];
    let worker = Process::start(world.gitcrew(&flags).args(["--exec", press]));
    until("one item runs and one has failed", || {
        let is_due = world.task("r.post.2")["state"] == "failed" && world.lines("posts").len() == 2;
        is_due.then_some(())
    });
    world.out("pause");
    world.out("approve r.post.3");
    world.out("edit r.one.4 --set result=D");
    assert_eq!(world.task("r.post.1")["state"], "assigned");
    world.out("resume");
    world.out("flow retry r");
    let helper = Process::start(&mut world.gitcrew(&["work", "--can=job", "--exec=sh"]));
    until("the approved item runs", || {
        (world.lines("posts").len() > 2).then_some(())
    });
    world.write("go", "");
    world.out("approve r.post.4");
    assert_has(world.out("cancel r.post.2"), &["skipped r.post.2"]);
    world.out("wait --group r");
    drop((worker, helper));
    let mut posts = world.lines("posts");
    posts.sort();
    assert_eq!(posts, ["D", "a", "b", "c"]);
    world.out("verify");
}
