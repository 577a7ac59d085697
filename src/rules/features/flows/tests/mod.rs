//! Runs, as operations decided against small queues.

mod lives;
mod redone;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Report, Request, Verb, life};
use crate::format::finished::{Finished, Product, Verdict};
use crate::format::flow::Flow;
use crate::format::flow::run::{RunFile, RunState};
use crate::format::ids::{Instance, Random};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::tree::{BlobId, Changed, Entry};
use crate::rules::lifecycle::claim::{self, Wanted};
use crate::rules::lifecycle::readiness::Claimant;
use crate::rules::lifecycle::steer::{Action, Selection};
use crate::rules::policy::budget::Metering;
use crate::rules::policy::grant::WorkerGrant;
use crate::rules::report::drain::{DrainStatus, outlook};
use crate::rules::snapshot::Snapshot;
use crate::rules::{Operation, Refusal, decide};

const DIAMOND: &str = "steps: {a: {prompt: x}, b: {prompt: x}, c: {prompt: x}, d: {prompt: x}}
edges: ['a -> b, c -> d']";

/// A queue with the run `r`.
struct Table {
    snapshot: Snapshot,
    random: Random,
    lease: Option<Duration>,
    /// The commit actions that the last operation recorded.
    actions: Vec<String>,
}

impl Table {
    fn new(yaml: &str, start: bool) -> Self {
        let mut table = Self {
            snapshot: Snapshot::default(),
            random: Random::seeded(1),
            lease: Some(Duration::from_secs(60)),
            actions: Vec::new(),
        };
        table.create("r", yaml, start);
        table
    }

    fn create(&mut self, run: &str, yaml: &str, start: bool) {
        let flow = Arc::new(Flow::parse("f", yaml.as_bytes()).unwrap());
        let given = Vec::new();
        self.ask_of(run, Verb::Create { flow, given, start })
            .unwrap();
    }

    fn apply(&mut self, operation: Operation) -> Result<Vec<Arc<Task>>, Refusal> {
        self.actions.clear();
        let now = Timestamp::UNIX_EPOCH;
        let decision = decide(&self.snapshot, &operation, now, &mut self.random)?;
        // The writer makes no commit for writes that come without a transition.
        assert!(decision.writes.is_empty() || !decision.transitions.is_empty());
        self.snapshot = decision.snapshot;
        self.actions = decision
            .transitions
            .into_iter()
            .map(|it| it.action.to_string())
            .collect();
        Ok(decision.outcome.tasks)
    }

    fn ask_of(&mut self, run: &str, verb: Verb) -> Result<(), Refusal> {
        let (run, by) = (run.to_owned(), "person".to_owned());
        let request = Request { run, verb };
        self.apply(Operation::Flow { request, by }).map(drop)
    }

    fn ask(&mut self, verb: Verb) -> Result<(), Refusal> {
        self.ask_of("r", verb)
    }

    fn advance(&mut self, step: &str, succeeds: bool) -> Result<(), Refusal> {
        let (text, outputs) = ("done".to_owned(), Vec::new());
        let report = match succeeds {
            true => Report::Result { text, outputs },
            false => Report::Error("no".to_owned()),
        };
        let step = step.to_owned();
        self.ask(Verb::Advance { step, report })
    }

    fn steer(&mut self, action: Action, id: &str) -> Result<Vec<Arc<Task>>, Refusal> {
        let selection = Selection::named(vec![id.to_owned()]);
        let by = "person".to_owned();
        self.apply(Operation::Steer {
            action,
            selection,
            by,
        })
    }

    fn claim(&mut self, count: usize, ahead: usize) -> Vec<String> {
        let except = Default::default();
        let request = claim::Request {
            claimant: claimant(),
            instance: Instance("i".to_owned()),
            lease: self.lease,
            wanted: Wanted::Next {
                count,
                ahead,
                except,
            },
        };
        let tasks = self.apply(Operation::Claim(request)).unwrap();
        tasks.iter().map(|task| task.id.clone()).collect()
    }

    /// Does nothing unless the task is claimed.
    fn finish(&mut self, id: &str, succeeds: bool) {
        let verdict = match succeeds {
            true => Verdict::Completed(Product::default()),
            false => Verdict::Failed {
                error: "no".to_owned(),
                retry: false,
            },
        };
        let task = self.snapshot.dependency(id);
        if let Some((task, claim)) = task.and_then(|task| Some((task, task.claim.clone()?))) {
            let finished = Finished::new(claim.token, task, "me", verdict);
            let _ = self.apply(Operation::Finish(Arc::new(finished)));
        }
    }

    fn settle(&mut self) {
        let by = "me".to_owned();
        self.apply(Operation::Advance { by }).unwrap();
    }

    fn archive(&mut self) {
        let (selection, by) = (Selection::default(), "person".to_owned());
        self.apply(Operation::Archive { selection, by }).unwrap();
    }

    fn push(&mut self, path: &str, content: Option<Vec<u8>>) {
        self.snapshot.apply(&Changed {
            path: path.to_owned(),
            entry: content.as_ref().map(|bytes| Entry::File(BlobId::of(bytes))),
            content: content.map(Into::into),
        });
    }

    /// Edits the file of the task `id`, or the run's file if there is no such task.
    fn edit_by_hand(&mut self, id: &str, key: &str, value: Value) {
        let (file, mut document) = match self.snapshot.dependency(id) {
            Some(task) => (task.file.clone(), task.document.clone()),
            None => (self.run().file.clone(), self.run().document.clone()),
        };
        document.set(key, &value);
        self.push(&file, Some(document.to_bytes()));
    }

    fn run(&self) -> Arc<RunFile> {
        self.snapshot.flows.run("r").unwrap().clone()
    }

    fn states(&self) -> Vec<Option<State>> {
        let run = self.run();
        let steps = life::steps(&self.snapshot, &run);
        steps.map(|(_, task)| Some(task?.state)).collect()
    }
}

fn claimant() -> Claimant {
    Claimant {
        health: Default::default(),
        aliases: Vec::new(),
        agent: "me".to_owned(),
        capabilities: vec!["*".to_owned()],
        group: None,
        grant: Arc::new(WorkerGrant::plain(Metering::Free)),
    }
}

fn retry(step: Option<&str>) -> Verb {
    let step = step.map(str::to_owned);
    Verb::Retry { step, note: None }
}

#[track_caller]
fn assert_refused(asked: Result<(), Refusal>, cause: &str) {
    let why = asked.unwrap_err().message;
    assert!(why.contains(cause), "{why}");
}

#[test]
fn a_run_changes_state_with_its_steps_and_refuses_what_its_state_forbids() {
    let mut table = Table::new(DIAMOND, false);
    assert_refused(table.advance("a", true), "is a draft");
    assert_refused(table.ask(retry(None)), "is a draft");
    table.ask(Verb::Start).unwrap();
    assert_refused(table.ask(Verb::Start), "is active already");
    assert_refused(table.advance("d", true), "waits for r.b");

    assert_eq!(table.claim(9, 0), ["r.a"]);
    assert_eq!(table.actions, ["claimed", "run_running"]);
    assert_refused(table.ask(Verb::Start), "from running to active");
    assert_refused(table.advance("a", true), "me holds it");
    table.finish("r.a", true);
    table.claim(9, 0);
    table.finish("r.b", false);
    assert_eq!(table.actions, ["failed"], "the other branch goes on");
    table.finish("r.c", true);
    assert_eq!(table.actions, ["completed", "run_failed"]);
    assert_refused(
        table.ask(Verb::Cancel { step: None }),
        "from failed to cancelled",
    );
    assert_refused(table.ask(retry(Some("c"))), "reset --downstream r.c");

    table.ask(retry(None)).unwrap();
    assert_eq!(table.actions, ["retried", "run_running"]);
    table.advance("r.b", true).unwrap();
    table.advance("d", true).unwrap();
    assert_eq!(table.run().state, RunState::Completed);
    assert_refused(
        table.ask(Verb::Cancel { step: None }),
        "from completed to cancelled",
    );
    assert_refused(table.ask(retry(None)), "is completed");
}

#[test]
fn cancelling_touches_only_its_own_run_and_retrying_keeps_what_was_paid_for() {
    let mut table = Table::new(DIAMOND, true);
    table.create("other", DIAMOND, true);
    table.create("unborn", DIAMOND, false);
    table.ask_of("unborn", Verb::Cancel { step: None }).unwrap();
    assert_eq!(table.actions, ["run_cancelled"]);
    assert_refused(
        table.ask_of("unborn", Verb::Start),
        "from cancelled to active",
    );

    table.advance("a", true).unwrap();
    table.advance("b", false).unwrap();
    table.ask(Verb::Cancel { step: None }).unwrap();
    assert_eq!(table.actions, ["cancelled", "cancelled", "run_cancelled"]);
    assert_refused(table.advance("b", true), "is cancelled");
    table.ask(retry(None)).unwrap();
    assert_eq!(table.claim(9, 0), ["other.a", "r.b", "r.c"]);
}

#[test]
fn places_are_shared_by_all_lanes_and_cost_other_tasks_nothing() {
    let mut table = Table::new(
        "max_parallelism: 2
defaults: {priority: high}
steps: {a: {prompt: x, type: one, approval: true}, b: {prompt: x, type: two},
        c: {prompt: x, type: three}, d: {prompt: x, type: four}}",
        true,
    );
    table.push("tasks/loose.json", Some(br#"{"type": "job"}"#.to_vec()));
    assert_eq!(table.claim(3, 0), ["r.a", "r.b", "loose"]);
    assert!(table.claim(9, 0).is_empty() && table.actions.is_empty());

    table.finish("r.a", true);
    table.finish("r.b", true);
    assert_eq!(table.states()[0], Some(State::Waiting));
    assert_eq!(table.claim(1, 5), ["r.c"], "no place is taken in reserve");
    assert_eq!(
        table.claim(9, 0),
        ["r.d"],
        "a step at a gate takes no place"
    );
}

#[test]
fn no_worker_waits_for_a_place_that_only_a_person_can_free() {
    let mut table = Table::new(
        "max_parallelism: 1\nsteps: {a: {prompt: x}, b: {prompt: x}}",
        true,
    );
    let drains = |table: &Table| {
        outlook(&table.snapshot, &[claimant()], Timestamp::UNIX_EPOCH) != DrainStatus::Work
    };
    let fresh = table.snapshot.clone();
    table.claim(1, 0);
    assert!(!drains(&table));

    (table.snapshot, table.lease) = (fresh.clone(), None);
    table.claim(1, 0);
    assert!(drains(&table));

    table.snapshot = fresh;
    table.edit_by_hand("r", "max_parallelism", json!("many"));
    assert!(table.claim(9, 0).is_empty() && drains(&table));
    let step = table.snapshot.dependency("r.a").unwrap();
    assert!(
        crate::rules::policy::places::held_back(&table.snapshot, step)
            .unwrap()
            .contains("can't be read")
    );
}

#[test]
fn editing_the_state_in_a_runs_file_starts_or_cancels_it() {
    let mut table = Table::new(DIAMOND, false);
    table.edit_by_hand("r", "state", json!("Active"));
    table.settle();
    assert_eq!(table.states(), [Some(State::Pending); 4]);
    table.edit_by_hand("r", "state", json!("completed"));
    table.settle();
    assert_eq!(
        table.run().state,
        RunState::Running,
        "saying so doesn't make it so"
    );
    table.edit_by_hand("r", "state", json!("canceled"));
    assert!(table.claim(9, 0).is_empty());
    table.settle();
    assert_eq!(table.states(), [Some(State::Cancelled); 4]);
}

#[test]
fn a_broken_step_keeps_its_run_open_and_a_tidied_one_leaves_it_completed() {
    let mut table = Table::new("steps: {a: {prompt: x}}", true);
    let task = table.snapshot.dependency("r.a").unwrap().clone();
    table.push(&task.file, Some(b"{".to_vec()));
    table.settle();
    assert!(table.actions.is_empty());
    table.push(&task.file, Some(task.document.to_bytes()));
    table.advance("a", true).unwrap();
    assert_eq!(
        table.actions,
        [
            "advanced",
            "completed",
            "run_running",
            "run_completed",
            "remembered"
        ]
    );
    table.push(&task.file, None);
    table.settle();
    assert_eq!(
        life::state(&table.snapshot, &table.run()),
        RunState::Completed
    );
}

#[test]
fn a_commit_looks_at_no_finished_run() {
    let mut table = Table::new(DIAMOND, true);
    for n in 0..30 {
        let run = format!("old-{n}");
        table.create(&run, DIAMOND, true);
        let (step, report) = ("a".to_owned(), Report::Error("no".to_owned()));
        let verb = [Verb::Advance { step, report }, Verb::Cancel { step: None }];
        table.ask_of(&run, verb[n % 2].clone()).unwrap();
        if n == 20 {
            table.archive();
        }
    }
    assert_eq!(Vec::from_iter(table.snapshot.flows.unsettled()), ["r"]);
    assert_eq!(table.snapshot.lanes().count(), 1);
}

#[test]
fn resetting_downstream_passes_through_subtasks_and_leaves_them_alone() {
    let mut table = Table::new(DIAMOND, true);
    for step in ["a", "b", "c", "d"] {
        table.advance(step, true).unwrap();
    }
    for task in [
        json!({"id": "r.b.1", "parent": "r.b", "depends_on": "r.b"}),
        json!({"id": "outside", "depends_on": "r.b.1"}),
    ] {
        let (mut task, file) = (
            task.clone(),
            format!("tasks/{}.json", task["id"].as_str().unwrap()),
        );
        (task["type"], task["state"]) = ("job".into(), "completed".into());
        table.push(&file, Some(task.to_string().into_bytes()));
    }
    table.archive();
    let reset = table.steer(Action::ResetDownstream, "r.b").unwrap();
    assert_eq!(
        Vec::from_iter(reset.iter().map(|task| task.id())),
        ["r.b", "r.d", "outside"]
    );
    assert_eq!(table.run().state, RunState::Running);
}

#[test]
fn a_step_that_is_corrected_by_hand_makes_the_later_ones_stale() {
    let mut table = Table::new(DIAMOND, true);
    for step in ["a", "b", "c", "d"] {
        table.advance(step, true).unwrap();
    }
    table.edit_by_hand("r.b", "result", json!("better"));
    table.settle();
    let is_stale = |id| table.snapshot.dependency(id).unwrap().is_stale();
    assert_eq!(
        ["r.a", "r.b", "r.c", "r.d"].map(is_stale),
        [false, false, false, true]
    );
    assert_eq!(table.run().state, RunState::Running);
}

#[test]
fn no_new_task_takes_the_id_of_an_archived_step() {
    let mut table = Table::new(DIAMOND, true);
    for step in ["a", "b", "c", "d"] {
        table.advance(step, true).unwrap();
    }
    table.archive();
    assert!(table.snapshot.live("r.a").is_none());
    let tasks = vec![serde_json::from_str(r#"{"id": "r.a", "input": "other"}"#).unwrap()];
    let by = "person".to_owned();
    let refusal = table.apply(Operation::Add { tasks, by }).unwrap_err();
    assert!(refusal.message.contains("a step of the run r"), "{refusal}");
}
