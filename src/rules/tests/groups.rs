//! Dependencies on a group, and the format version that they need.

use super::*;
use crate::rules::report::drain::{self, DrainStatus};
use crate::rules::report::explain::{Explainer, Phase};
use crate::rules::report::problems;

impl Table {
    fn add(&mut self, mut task: Value) -> Result<Outcome, Refusal> {
        task["type"] = "job".into();
        self.apply(Operation::Add {
            tasks: vec![serde_json::from_str(&task.to_string()).unwrap()],
            by: "person".to_owned(),
        })
    }

    fn version_after_a_round(&mut self) -> u32 {
        let by = "me".to_owned();
        self.apply(Operation::Advance { by }).unwrap();
        self.snapshot.settings().version
    }

    fn standing(&self, id: &str) -> (Phase, String) {
        let (phase, why) = Explainer::new(&self.snapshot, self.now).task(&self.task(id));
        (phase, why.unwrap_or_default())
    }
}

#[test]
fn a_task_waits_for_every_member_and_none_that_waits_for_the_group_is_one() {
    let mut table = Table::new(json!({
        "a": {"group": "g"}, "b": {"group": "g"},
        "sum": {"group": "g", "depends_on": "g", "type": "sum"},
        "chart": {"group": "g", "depends_on": "g"},
    }));
    let rows = table.claim(100);
    assert_eq!(rows.len(), 2);
    let summer = Claimant {
        capabilities: vec!["sum".to_owned()],
        ..claimant()
    };
    let outlook = drain::outlook(&table.snapshot, &[summer], table.now);
    assert_eq!(outlook, DrainStatus::Work);
    table.complete(&rows[0]).unwrap();
    assert_eq!(
        table.standing("chart"),
        (Phase::Blocked, "waits for b (assigned)".to_owned())
    );
    assert!(table.claimed_ids().is_empty());
    table.complete(&rows[1]).unwrap();
    assert_eq!(table.claimed_ids(), ["chart"]);
}

#[test]
fn an_id_wins_over_a_group_whenever_it_comes() {
    let mut table = Table::new(json!({
        "a": {"group": "g", "state": "completed"}, "sum": {"depends_on": "g"},
    }));
    assert_eq!(table.standing("sum").0, Phase::Ready);
    table.add(json!({"id": "g"})).unwrap();
    let claimed = table.claim(100);
    assert_eq!(claimed.len(), 1);
    table
        .add(json!({"id": "b", "group": "g", "state": "failed"}))
        .unwrap();
    table.complete(&claimed[0]).unwrap();
    assert_eq!(table.claimed_ids(), ["sum"]);
}

#[test]
fn a_member_with_no_answer_holds_the_task_and_says_so() {
    for (file, cause) in [
        (
            r#"{"type": "job", "group": "g", "state": "failed"}"#,
            "g-2 is failed",
        ),
        (
            r#"{"type": "job", "group": "g", "state": "cancelled"}"#,
            "g-2 is cancelled",
        ),
        (
            r#"{"type": "job", "group": "g", "state": "completed", "spec": "x"}"#,
            "was edited",
        ),
        (
            r#"{"type": "job", "group": "g", "#,
            "tasks/g-2.json can't be read",
        ),
        (
            r#"{"type": "job", "group": "g", "depends_on": "sum"}"#,
            "sum -> the group g -> g-2",
        ),
    ] {
        let mut table = Table::new(json!({
            "g-1": {"group": "g", "state": "completed"}, "sum": {"depends_on": "g"},
        }));
        table.push("tasks/g-2.json", file);
        let (phase, why) = table.standing("sum");
        assert!(phase == Phase::Held && why.contains(cause), "{why}");
        assert!(table.claimed_ids().is_empty());
    }
}

#[test]
fn the_version_rises_with_the_first_new_form_but_not_while_an_older_worker_holds_a_claim() {
    let claim = json!({"token": "t", "instance": "old", "lease_seconds": 60});
    let held = json!({"group": "g", "state": "assigned", "assigned_to": "ada", "claim": claim});
    for new in [json!({"split": true}), json!({"depends_on": "g"})] {
        let mut table = Table::new(json!({"a": held, "own": {}}));
        table
            .add(json!({"depends_on": ["a", "nothing"], "split": false}))
            .unwrap();
        assert_eq!(
            table.claim(1)[0].claim.as_ref().unwrap().format_version,
            Some(2)
        );
        let refusal = table.add(new.clone()).unwrap_err().message;
        assert!(refusal.contains("holds claims (ada)"), "{refusal}");

        let mut by_hand = Table::new(json!({"a": held, "new": new}));
        let found = problems::of_queue(&by_hand.snapshot, by_hand.now);
        assert!(
            found
                .iter()
                .any(|it| it.message.contains("needs format version 2"))
        );
        assert_eq!(by_hand.version_after_a_round(), 1);
        by_hand.add(json!({})).unwrap();

        for table in [&mut table, &mut by_hand] {
            table.complete(&table.task("a")).unwrap();
        }
        assert_eq!(
            (
                table.version_after_a_round(),
                by_hand.version_after_a_round()
            ),
            (1, 2)
        );
        table.add(new).unwrap();
        assert_eq!(table.snapshot.settings().version, 2);
    }
}

fn summed_up() -> Table {
    let mut table = Table::new(json!({
        "a": {"group": "g"}, "b": {"group": "g"},
        "sum": {"depends_on": "g"}, "chart": {"depends_on": "sum"},
    }));
    table.advance();
    for id in ["a", "b", "sum", "chart"] {
        table.answer(id, "answer");
    }
    table
}

#[test]
fn a_summary_turns_stale_however_its_group_is_changed() {
    let changes: [fn(&mut Table); 7] = [
        |table| table.edit_by_hand("a", "result", json!("better")),
        |table| table.edit_by_hand("a", "input", json!("another question")),
        |table| table.edit_by_hand("a", "state", json!("pending")),
        |table| table.edit_by_hand("a", "group", json!("other")),
        |table| table.push("tasks/c.json", r#"{"group": "g", "state": "completed"}"#),
        |table| drop(table.add(json!({"group": "g"})).unwrap()),
        |table| {
            table.snapshot.apply(&Changed {
                path: "tasks/a.json".to_owned(),
                entry: None,
                content: None,
            });
        },
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut table = summed_up();
        change(&mut table);
        let shown = crate::rules::caught_up(&table.snapshot, table.now);
        table.advance();
        for id in ["sum", "chart"] {
            assert!(shown.dependency(id).unwrap().is_stale(), "{number}: {id}");
            assert!(table.task(id).is_stale(), "{number}: {id}");
        }
        let again = Operation::Advance {
            by: "me".to_owned(),
        };
        let again = decide(&table.snapshot, &again, table.now, &mut table.random);
        assert!(again.unwrap().writes.is_empty(), "{number}");
    }
}

#[test]
fn a_summary_stays_while_its_rows_keep_their_answers() {
    let mut table = summed_up();
    table.edit_by_hand("a", "priority", json!(3));
    let archive = Operation::Archive {
        selection: Selection::named(vec!["b".to_owned()]),
        by: "person".to_owned(),
    };
    table.apply(archive).unwrap();
    table.advance();
    assert!(table.task("sum").has_answer());

    table.edit_by_hand("a", "result", json!({"fee": 1.0, "ends": null}));
    table.advance();
    table.edit_by_hand("sum", "spec", Value::Null);
    let file = String::from_utf8(table.task("a").document.to_bytes()).unwrap();
    table.push("tasks/a.json", &file.replace("1.0", " 1"));
    table.advance();
    assert!(table.task("sum").has_answer());
    let correction = table.task("a").text("last_correction").unwrap();
    assert!(correction.contains("fee"), "{correction}");
}
