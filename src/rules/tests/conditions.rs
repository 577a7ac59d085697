//! `when`, `after_failure` and the state `skipped`.

use super::*;
use crate::format::document::raw;
use crate::rules::report::drain::{self, DrainStatus};
use crate::rules::report::{notices, problems};

const ALL: &str = "check publish shelve tell join";

fn branching() -> Table {
    Table::new(json!({
        "check": {"input": "q"},
        "publish": {"depends_on": "check", "when": "steps.check.result.ok"},
        "shelve": {"depends_on": "check", "when": "not steps.check.result.ok"},
        "tell": {"depends_on": "publish"},
        "join": {"depends_on": ["tell", "shelve"]},
    }))
}

#[test]
fn a_false_condition_skips_its_branch_in_the_commit_that_decides_it() {
    let mut table = branching();
    table.answer("check", json!({"ok": false}));
    assert_eq!(
        table.states(ALL),
        "completed skipped pending skipped pending"
    );
    table.assert_explained("publish", &["skipped: its `when` is false"]);
    table.answer("shelve", "done");
    assert_eq!(table.claimed_ids(), ["join"]);
    assert_eq!(table.snapshot.settings().version, 2);
}

#[test]
fn a_skip_is_decided_again_with_the_result_that_it_rested_on() {
    for action in [Action::ResetDownstream, Action::Retry { note: None }] {
        let mut table = branching();
        table.answer("check", json!({"ok": false}));
        let archive = Operation::Archive {
            selection: Selection::default(),
            by: "person".to_owned(),
        };
        table.apply(archive).unwrap();
        table.steer_one("check", action).unwrap();
        table.answer("check", json!({"ok": true}));
        assert_eq!(
            table.states(ALL),
            "completed pending skipped pending pending"
        );
        assert!(!table.task("publish").document.has_key("skip_reason"));
    }
    let mut table = branching();
    table.answer("check", json!({"ok": false}));
    let retried = table.steer_one("publish", Action::Retry { note: None });
    assert_eq!(retried.unwrap().tasks[0].state, State::Skipped);
    let edit = Action::Edit(vec![("when".to_owned(), Some(raw("true")))]);
    table.steer_one("publish", edit).unwrap();
    assert_eq!(table.states("publish tell"), "pending pending");
}

#[test]
fn a_condition_that_cannot_be_decided_holds_its_task() {
    let long = format!(r#"{{"ok": true, "more": "{}"}}"#, "x".repeat(70_000));
    for (result, why) in [
        (r#"{"okay": true}"#, "has no `ok`"),
        ("Yes", "the text \"Yes\""),
        (&long, "over 64 KiB"),
    ] {
        let mut table = branching();
        table.answer("check", result);
        table.advance();
        assert!(table.claimed_ids().is_empty());
        table.assert_explained("publish", &["held", why]);
        table.assert_explained("shelve", &["held", why]);
    }
    let table =
        Table::new(json!({"a": {}, "b": {"when": "steps.a.result"}, "c": {"after_failure": "d"}}));
    table.assert_explained("b", &["held", "no task of that name is before it"]);
    table.assert_explained("c", &["held", "names d"]);
}

#[test]
fn a_result_that_was_pushed_by_hand_is_decided_by_the_next_worker() {
    let mut table = branching();
    table.edit_by_hand("check", "result", json!({"ok": true}));
    table.edit_by_hand("check", "state", json!("completed"));
    // A condition is evaluated in the claim too, whatever it gave before.
    table.edit_by_hand("check", "result", json!({"ok": false}));
    assert_eq!(table.claimed_ids(), ["shelve"]);
    assert_eq!(
        drain::outlook(&table.snapshot, &[], table.now),
        DrainStatus::Work
    );
    table.advance();
    assert_eq!(table.states("publish tell"), "skipped skipped");
}

#[test]
fn a_task_runs_after_a_failure_and_after_nothing_else() {
    let chain = || {
        Table::new(json!({
            "a": {"max_retries": 1},
            "b": {"depends_on": "a"},
            "alert": {"after_failure": "b"},
        }))
    };
    let mut table = chain();
    for _ in 0..2 {
        let claimed = table.claim(100);
        assert_eq!(Vec::from_iter(claimed.iter().map(|it| &it.id)), ["a"]);
        table.fail(&claimed[0]);
        table.now += Duration::from_secs(60);
    }
    assert_eq!(table.claimed_ids(), ["alert"]);

    let mut table = chain();
    table.answer("a", "fine");
    table.answer("b", "fine");
    table.assert_explained("alert", &["skipped", "there was none"]);

    let mut table = chain();
    table.steer_one("a", Action::Cancel).unwrap();
    assert_eq!(table.states("alert"), "skipped");
    table.steer_one("a", Action::Retry { note: None }).unwrap();
    table.assert_explained("alert", &["blocked: waits for b"]);
}

#[test]
fn a_worker_does_not_wait_for_a_failure_that_only_a_person_can_bring_about() {
    let mut table = Table::new(json!({"a": {"approval": true}, "alert": {"after_failure": "a"}}));
    table.answer("a", "fine");
    assert_eq!(
        drain::outlook(&table.snapshot, &[claimant()], table.now),
        DrainStatus::Drained
    );
    assert!(
        Explainer::new(&table.snapshot, table.now)
            .stuck_or_waiting()
            .contains_key("tasks/alert.json")
    );
}

#[test]
fn a_group_counts_as_skipped_only_if_all_its_tasks_were() {
    for (price, summary) in [(9, "pending"), (1, "skipped")] {
        let row = |price| json!({"group": "g", "when": "price > 5", "row": {"position": 1, "source": "t", "cells": {"Price": price}}});
        let mut table =
            Table::new(json!({"g-1": row(2), "g-2": row(price), "sum": {"depends_on": "g"}}));
        table.advance();
        if price > 5 {
            table.answer("g-2", "dear");
        }
        assert_eq!(table.states("g-1 sum"), format!("skipped {summary}"));
    }
}

#[test]
fn fields_that_a_finished_task_held_as_its_own_data_change_nothing() {
    let own = json!({"state": "completed", "review": "Great", "when": "today", "preview": "x", "reviews": [1]});
    let mut table = Table::new(
        json!({"old": own, "new": {"depends_on": "old", "preview": "x", "reviews": [1]}}),
    );
    table.advance();
    assert_eq!(table.claimed_ids(), ["new"]);
    assert_eq!(table.snapshot.settings().version, 1);
}

#[test]
fn a_schedule_whose_task_has_a_review_raises_the_version() {
    let mut table = Table::new(json!({}));
    table.push(
        "schedules/s.yaml",
        "cron: '0 0 1 6 *'\ntask: {type: job, input: x, review: review}",
    );
    table.advance();
    assert_eq!(table.snapshot.settings().version, 2);
}

#[test]
fn a_task_runs_again_for_a_new_failure_but_once_for_two_together() {
    let once = |after: &[&str]| json!({"max_retries": 0, "depends_on": after});
    let tasks = json!({"a": once(&[]), "b": once(&["a"]), "c": once(&[]), "alert": {"after_failure": ["b", "c"]}});
    let mut table = Table::new(tasks);
    let fail = |table: &mut Table, id| {
        let claimed = table.claim_one(id);
        table.fail(&claimed);
    };
    fail(&mut table, "a");
    table.answer("alert", "told");
    fail(&mut table, "c");
    assert_eq!(table.states("alert"), "completed");

    for id in ["a", "c"] {
        table.steer_one(id, Action::Retry { note: None }).unwrap();
        table.answer(id, "fine");
    }
    assert_eq!(
        table.task("alert").field("earlier_failures").unwrap()[0]["id"],
        "a"
    );
    fail(&mut table, "b");
    assert_eq!(
        table.claim_one("alert").field("earlier_failures").unwrap()[0]["id"],
        "b"
    );
}

#[test]
fn a_when_that_cannot_be_decided_is_news_once() {
    let mut table =
        Table::new(json!({"a": {}, "b": {"depends_on": "a", "when": "steps.a.result.ok"}}));
    let claimed = table.claim_one("a");
    let mut told = |operation: Operation| {
        let after = decide(&table.snapshot, &operation, table.now, &mut table.random).unwrap();
        let notices = notices::of_commit(
            &table.snapshot,
            &after.snapshot,
            &after.transitions,
            table.now,
        );
        table.snapshot = after.snapshot;
        Vec::from_iter(notices.into_iter().map(|notice| notice.text))
    };
    let finished = ending(
        &claimed,
        Verdict::Completed(Product {
            result: "{}".to_owned(),
            ..Product::default()
        }),
    );
    let first = told(Operation::Finish(finished.into()));
    assert!(
        matches!(&first[..], [one] if one.starts_with("Needs you: b")),
        "{first:?}"
    );
    assert!(
        told(Operation::Advance {
            by: "me".to_owned()
        })
        .is_empty()
    );
}

#[test]
fn a_correction_by_hand_that_does_not_fit_the_schema_is_an_error() {
    let mut table = Table::new(json!({"a": {"group": "g", "schema": {"type": "integer"}}}));
    table.answer("a", 7);
    table.edit_by_hand("a", "result", json!("many"));
    for _ in 0..2 {
        let found = problems::of_queue(&table.snapshot, table.now);
        assert!(found.iter().any(|it| it.message.contains("doesn't fit")));
        table.advance();
    }
}
