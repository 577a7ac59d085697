//! Tasks on code: no change, a merge that sends a task back, and what was built on a task that goes back.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{LEASE, Table, ending};
use crate::format::checkpoint::{Checkpoint, Effect};
use crate::format::code::{self, Work};
use crate::format::finished::{Finished, Product, Verdict};
use crate::format::ids::Instance;
use crate::format::task::Task;
use crate::rules::Operation;
use crate::rules::lifecycle::claim::{Request, Wanted};
use crate::rules::lifecycle::steer::Action;
use crate::rules::policy::budget::Metering;
use crate::rules::policy::grant::{RepoGrant, WorkerGrant};

fn table(tasks: Value) -> Table {
    let (mut table, mut grant) = (Table::new(tasks), WorkerGrant::plain(Metering::Free));
    grant.usual.as_mut().unwrap().edits_code = true;
    grant.repos.insert(
        "this".to_owned(),
        RepoGrant {
            merge: vec!["main".to_owned()],
            has_hook: false,
        },
    );
    table.claimant.grant = Arc::new(grant);
    table
}

/// Claims `id` as a worker does. A claim by name is refused for a task on code.
fn take(table: &mut Table, id: &str) -> Arc<Task> {
    let others = table.snapshot.unfinished().filter(|task| task.id != id);
    let wanted = Wanted::Next {
        ahead: 0,
        count: 1,
        except: others.map(|task| task.file.clone()).collect(),
    };
    let request = Request {
        claimant: table.claimant.clone(),
        instance: Instance("i".to_owned()),
        lease: Some(LEASE),
        wanted,
    };
    table
        .apply(Operation::Claim(request))
        .unwrap()
        .tasks
        .remove(0)
}

fn merge(table: &mut Table, step: &str) {
    let step = take(table, step);
    table.complete(&step).unwrap();
}

/// Completes `id` with a commit, and with a merge task if it asks for one. Returns that task's id.
fn commit(table: &mut Table, id: &str) -> String {
    let task = take(table, id);
    let work = Work {
        repo: "this".to_owned(),
        commit: table.random.id(),
        spec: task.spec.clone(),
        ..Work::default()
    };
    let (step_id, step) = code::merge_step(&task, &work, "main");
    let follow_ups = task
        .merge_target()
        .map(|_| String::from_utf8(step.to_bytes()).unwrap());
    let product = Product {
        result: "done".to_owned(),
        follow_ups: Vec::from_iter(follow_ups),
        ..Product::default()
    };
    let finished = Finished {
        work: Some(work),
        ..ending(&task, Verdict::Completed(product))
    };
    table.apply(Operation::Finish(Arc::new(finished))).unwrap();
    step_id
}

fn conflict(table: &mut Table, step: &str) {
    let (step, reason) = (take(table, step), "it conflicts".to_owned());
    let verdict = Verdict::Failed {
        error: reason.clone(),
        retry: false,
    };
    let finished = Finished {
        acts: vec![Effect::Reopen { reason }],
        ..ending(&step, verdict)
    };
    table.apply(Operation::Finish(Arc::new(finished))).unwrap();
}

#[test]
fn conflicts_spend_no_retry_and_end_with_a_person_after_three() {
    let mut table =
        table(json!({"a": {"input": "q", "code": {"merge": "main"}, "max_retries": 0}}));
    for _ in 0..3 {
        let step = commit(&mut table, "a");
        conflict(&mut table, &step);
        assert_eq!(table.states(&format!("a {step}")), "pending cancelled");
        assert_eq!(
            (
                table.task("a").spent_attempts(),
                table.task("a").text("retry_note").unwrap()
            ),
            (0, "it conflicts".to_owned())
        );
    }
    let step = commit(&mut table, "a");
    conflict(&mut table, &step);
    assert_eq!(table.states(&format!("a {step}")), "completed failed");
    table.assert_explained("a", &["not merged into main", "it conflicts"]);
}

#[test]
fn a_task_starts_only_once_the_merges_of_those_that_it_builds_on_are_settled() {
    let on =
        |id: &str, into: &str| json!({"input": "q", "code": {"merge": into}, "depends_on": id});
    let mut table = table(json!({
        "a": {"input": "q", "code": {"merge": "main"}}, "notes": {"input": "q", "depends_on": "a"},
        "b": on("a", "main"), "c": on("notes", "main"), "elsewhere": on("a", "other"),
    }));
    let (agent, capabilities) = ("me".to_owned(), table.claimant.types());
    table
        .apply(Operation::Register {
            agent,
            capabilities,
        })
        .unwrap();
    let step = commit(&mut table, "a");
    table.answer("notes", "text");
    for id in ["b", "c"] {
        table.assert_explained(id, &["waits until a is merged"]);
    }
    table.assert_explained("elsewhere", &["ready"]);
    conflict(&mut table, &step);
    let step = commit(&mut table, "a");
    merge(&mut table, &step);
    assert_eq!(table.claimed_ids(), ["b", "c"]);
}

#[test]
fn what_was_built_on_a_commit_that_goes_back_is_stale_unless_either_is_merged() {
    let edit = Action::Edit(vec![(
        "input".to_owned(),
        Some(crate::format::document::raw("other")),
    )]);
    for (action, is_merged) in [
        (Action::Retry { note: None }, false),
        (Action::Reset, false),
        (Action::Cancel, false),
        (edit, false),
        (Action::Retry { note: None }, true),
    ] {
        let on = |id: &str| json!({"input": "q", "code": {"merge": "main"}, "depends_on": id});
        let mut table = table(json!({
            "a": {"input": "q", "code": {"merge": "main"}},
            "b": on("a"), "notes": {"input": "q", "depends_on": "b"}, "c": on("notes"), "landed": on("a"), "running": on("a"),
        }));
        let steps = ["a", "b", "landed"].map(|id| commit(&mut table, id));
        table.answer("notes", "text");
        commit(&mut table, "c");
        merge(&mut table, &steps[2]);
        take(&mut table, "running");
        if is_merged {
            merge(&mut table, &steps[0]);
        }
        table.steer_one("a", action).unwrap();
        assert_eq!(
            ["b", "notes", "c", "landed"].map(|id| table.task(id).is_stale()),
            [!is_merged, !is_merged, !is_merged, false]
        );
        let expected = if is_merged {
            "pending assigned"
        } else {
            "cancelled pending"
        };
        assert_eq!(table.states(&format!("{} running", steps[1])), expected);
    }
}

#[test]
fn clean_deletes_only_the_checkpoints_that_nothing_goes_on_from() {
    let task = json!({"input": "q", "max_retries": 0});
    let mut table = table(json!({"failed": task, "cancelled": task, "edited": task}));
    for claimed in table.claim(3) {
        let mut checkpoint = Checkpoint::default();
        checkpoint.set("state", *b"x");
        let verdict = Verdict::Failed {
            error: "no".to_owned(),
            retry: false,
        };
        let finished = Finished {
            checkpoint: Some(checkpoint),
            ..ending(&claimed, verdict)
        };
        table.apply(Operation::Finish(Arc::new(finished))).unwrap();
    }
    table.steer_one("cancelled", Action::Cancel).unwrap();
    table.edit_by_hand("edited", "input", json!("other"));
    table.push(
        "checkpoints/00/0000000000000000/state",
        "of a task that was deleted by hand",
    );
    table.push("checkpoints/model/epoch-1/weights", "someone's own");
    table
        .apply(Operation::Clean {
            by: "me".to_owned(),
        })
        .unwrap();
    assert_eq!(
        ["failed", "cancelled", "edited"].map(|id| table.task(id).resume.is_some()),
        [true, false, false]
    );
    assert_eq!(table.snapshot.paths_from("checkpoints/").count(), 2);
}
