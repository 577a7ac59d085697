//! What people do to the queue meanwhile: with an editor and plain git, and with our commands.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::World;
use super::link::Link;
use crate::format::agenda::signal::{Form, NORMAL, Signal};
use crate::format::each::RowTemplate;
use crate::format::each::source::{RowSource, SourceKind};
use crate::format::ids::Random;
use crate::format::{document, table};
use crate::queue;
use crate::rules::Operation;
use crate::rules::features::agenda;
use crate::rules::features::each::{Rows, plan};
use crate::rules::lifecycle::steer::{Action, Selection};
use crate::rules::policy::configure::Change;
use crate::rules::policy::gate::GateDecision;
use crate::rules::policy::review;

/// What a line merge leaves in a file when both sides added the same key.
const DOUBLED: &str = r#"{"doubled": 1, "doubled": 2,"#;
pub(super) const SCHEDULE: &str = "schedules/tick.yaml";

pub(super) fn fill_queue(world: &World) {
    let task = |number: usize| {
        let after: Vec<_> = (0..number)
            .filter(|_| world.below(4) == 0)
            .map(|earlier| format!("t{earlier}"))
            .collect();
        let mut task = json!({"type": "job", "input": "v0", "depends_on": after, "max_retries": world.below(4)});
        match world.below(6) {
            0 => task["outputs"] = json!([format!("results/t{number}.txt")]),
            1 => task["outputs"] = json!(["results/shared.txt"]),
            2 => task["spawns"] = json!(true),
            3 => task["timeout_seconds"] = json!(5),
            _ => {}
        }
        if number % 2 == 1 {
            task["group"] = json!("odd");
        }
        if world.below(20) == 0 {
            task["kills_its_worker"] = json!(true);
        }
        task["turns"] = json!(1 + world.below(5));
        if world.below(4) == 0 {
            task["delegates"] = json!(["and goes on", "and waits"][world.below(2)]);
        }
        if world.below(5) == 0 {
            task["approval"] = json!(true);
        }
        if world.below(4) == 0 {
            task["talks_to"] = json!(format!("agent{}", world.below(2)));
        }
        (format!("tasks/t{number}.json"), Some(task.to_string()))
    };
    let mut settings = json!({});
    if world.below(2) == 0 {
        settings["archive_after"] = json!(1 + world.below(2));
    }
    if world.below(3) == 0 {
        settings["pushes_per_minute"] = json!(20 + world.below(100));
    }
    if world.below(2) == 0 {
        // At this offset the machines' calendars lie on both sides of midnight.
        let offset = ["+00:00", "-08:00"][world.below(2)];
        settings["budgets"] =
            json!({"queue_day": {"tokens": 5 + world.below(30)}, "utc_offset": offset});
        settings["defaults"] = json!({"budget": {"tokens": 3 + world.below(10)}});
    }
    // The machines' calendars are hours apart, so each finds other times due.
    let timing = ["cron: '* * * * *'", "cron: '0 */2 * * *'\nmissed: all"].get(world.below(4));
    let schedule = timing.map(|timing| {
        let rest = "timezone: UTC\nstart: 2027-01-15T04:00Z\ntask: {type: job, input: '{{ id }}'}";
        (SCHEDULE.to_owned(), Some(format!("{timing}\n{rest}")))
    });
    let tasks = (0..3 + world.below(5)).map(task).chain(schedule);
    push(
        world,
        tasks
            .chain([("gitcrew.json".to_owned(), Some(settings.to_string()))])
            .collect(),
    );
}

pub(super) fn edit_by_hand(world: &World) {
    let Some((file, text)) = some_file(world) else {
        return;
    };
    let Ok(mut task) = serde_json::from_str::<Value>(&text) else {
        return;
    };
    if text.starts_with(DOUBLED) {
        return repair_files(world);
    }
    match world.below(9) {
        0 | 1 => task["state"] = json!("pending"),
        // On a completed task, this mimics a rebase that leaves a new input with the old result.
        2 | 3 => task["input"] = json!(format!("v{}", world.below(1000))),
        4 => task["priority"] = json!(world.below(10)),
        5 => task["state"] = json!("cancelled"),
        6 => return push(world, vec![(file, None)]),
        7 => return push(world, vec![(file, Some(text.replacen('{', DOUBLED, 1)))]),
        _ => {
            return push(
                world,
                vec![(
                    format!("tasks/copy{}.json", world.below(1000)),
                    Some(text.replace("\"id\"", "\"was\"")),
                )],
            );
        }
    }
    push(world, vec![(file, Some(task.to_string()))]);
}

pub(super) fn repair_files(world: &World) {
    let files = world.state().checker.files();
    let repaired = |file: String| {
        Some((
            read(world, &file)?
                .strip_prefix(DOUBLED)
                .map(|rest| format!("{{{rest}"))?,
            file,
        ))
    };
    let repairs: Vec<_> = files
        .into_iter()
        .filter_map(repaired)
        .map(|(text, file)| (file, Some(text)))
        .collect();
    if !repairs.is_empty() {
        push(world, repairs);
    }
}

/// Approves waiting results by editing their files, so that the tasks that depend on them can run.
pub(super) fn approve_results(world: &World) {
    let tip = world.state().checker.tip();
    let mut files = world.state().checker.files();
    files.retain(|file| {
        tip.task(file)
            .is_none_or(|task| !review::is_under_way(&tip, task))
    });
    let approved = |file: String| {
        let mut task: Value = serde_json::from_str(&read(world, &file)?).ok()?;
        let state = task.get_mut("state").filter(|state| *state == "waiting")?;
        *state = json!("completed");
        Some((file, Some(task.to_string())))
    };
    let approvals: Vec<_> = files.into_iter().filter_map(approved).collect();
    if !approvals.is_empty() {
        push(world, approvals);
    }
}

/// Raises the budgets and ends every pause, so that every task can finish.
pub(super) fn lift_holds(world: &World) {
    let before: Value = serde_json::from_str(&read(world, "gitcrew.json").unwrap()).unwrap();
    let mut settings = before.clone();
    if settings.get("budgets").is_some() {
        settings["budgets"]["queue_day"]["tokens"] = json!(1_000_000);
        settings["defaults"]["budget"]["tokens"] = json!(1_000);
    }
    settings
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !key.starts_with("paused"));
    if settings != before {
        push(
            world,
            vec![("gitcrew.json".to_owned(), Some(settings.to_string()))],
        );
    }
}

pub(super) async fn pause_or_resume(world: Arc<World>) {
    let mut random = Random::seeded(world.state().random.u64(..));
    let by = format!("person-{}", random.id());
    let change = match world.below(4) {
        0 => Change::Pause(None),
        1 => Change::Pause(Some("odd".to_owned())),
        _ => Change::Resume(None),
    };
    let operation = Operation::Configure {
        change,
        by: by.clone(),
    };
    submit(&world, operation, by, random).await;
}

/// Lets only one or two tasks run at once. The auditor checks that.
pub(super) fn limit_jobs(world: &World) {
    let mut settings: Value = serde_json::from_str(&read(world, "gitcrew.json").unwrap()).unwrap();
    settings["limits"] = json!({"types": {"job": {"running": 1 + world.below(2)}}});
    push(
        world,
        vec![("gitcrew.json".to_owned(), Some(settings.to_string()))],
    );
}

/// Pushes a task that depends on the group `odd`.
pub(super) fn push_summary(world: &World) {
    let summary = json!({"type": "job", "input": "v0", "depends_on": "odd"}).to_string();
    push(
        world,
        vec![("tasks/summary.json".to_owned(), Some(summary))],
    );
}

/// Adds a table to the group `odd`, with other rows each time.
pub(super) async fn add_table(world: Arc<World>) {
    let mut random = Random::seeded(world.state().random.u64(..));
    let by = format!("person-{}", random.id());
    let rows = ["a", "b", "c"].into_iter().filter(|_| world.below(2) == 0);
    let table = table::of_items(&Vec::from_iter(rows.chain(["z"]).map(document::raw))).unwrap();
    let source = RowSource {
        name: "table".to_owned(),
        kind: SourceKind::Items,
    };
    let fields = json!({"type": "job", "group": "odd", "input": "{{ item }}"});
    let fields = queue::task_document(&fields).unwrap();
    let template = RowTemplate::new(&table, &source, &fields, &Default::default()).unwrap();
    let tip = world.state().checker.tip();
    let Ok(plan) = plan::plan(&tip, "odd", &template, plan::Options::default()) else {
        return;
    };
    let mut rows = Rows {
        group: "odd".to_owned(),
        amended: plan.gone,
        ..Rows::default()
    };
    for (index, row) in plan.rows.into_iter().enumerate() {
        let origin = template.origin(index, row.position);
        rows.tasks
            .push(template.task(index, &row.id, &origin).unwrap());
        if row.returns && index == 0 {
            let note = queue::task_document(&json!({"retry_note": "corrected"})).unwrap();
            rows.corrected.insert(row.id.clone(), note);
        }
        rows.amended
            .extend(row.amended.map(|origin| (row.id, *origin)));
    }
    let operation = Operation::Rows {
        rows,
        by: by.clone(),
    };
    submit(&world, operation, by, random).await;
}

/// Sends the first task on code back, or removes the spent checkpoints.
pub(super) async fn revise_or_clean(world: Arc<World>) {
    let mut random = Random::seeded(world.state().random.u64(..));
    let by = format!("person-{}", random.id());
    let operation = match world.below(2) {
        0 => Operation::Clean { by: by.clone() },
        _ => Operation::Steer {
            action: Action::Retry {
                note: Some(random.id()),
            },
            selection: Selection::named(vec!["base".to_owned()]),
            by: by.clone(),
        },
    };
    submit(&world, operation, by, random).await;
}

/// Deletes the schedule, so that the queue can settle.
pub(super) fn end_schedule(world: &World) {
    if read(world, SCHEDULE).is_some() {
        push(world, vec![(SCHEDULE.to_owned(), None)]);
    }
}

/// Sends a message by pushing a file to the inbox with plain git.
pub(super) fn push_message(world: &World, to: &str) {
    let word = format!("word-{}", Random::seeded(world.state().random.u64(..)).id());
    push(world, vec![(format!("inbox/{to}/{word}.md"), Some(word))]);
}

pub(super) async fn send(world: Arc<World>, to: String) {
    let mut random = Random::seeded(world.state().random.u64(..));
    let by = format!("person-{}", random.id());
    let message = Signal::message(Form::Message, &by, &format!("word-{by}"), NORMAL).unwrap();
    let message = Box::new(message);
    let operation = Operation::Agenda {
        request: agenda::Request::Send { to, message },
        by: by.clone(),
    };
    submit(&world, operation, by, random).await;
}

/// Runs one random command, through a real writer on a link with the same faults as any other.
pub(super) async fn run_command(world: Arc<World>) {
    // Half of the time, pick a task that is waiting for a person, if there is one.
    let waiting = world.state().checker.waiting();
    let is_gate = waiting.is_some() && world.below(2) == 0;
    let chosen = waiting.filter(|_| is_gate);
    let Some(file) = chosen.or_else(|| Some(some_file(&world)?.0)) else {
        return;
    };
    let mut random = Random::seeded(world.state().random.u64(..));
    // The commit names who gave the command, so the checker can count how often it took effect.
    let by = format!("person-{}", random.id());
    let selection = Selection::named(vec![file]);
    let steer = |action| Operation::Steer {
        action,
        selection: selection.clone(),
        by: by.clone(),
    };
    let operation = match world.below(10) {
        0..=3 if is_gate => steer(Action::Gate(GateDecision::Approve)),
        _ if is_gate => steer(Action::Gate(GateDecision::reject(random.id()))),
        0..=3 => steer(Action::Retry {
            note: Some(random.id()),
        }),
        4 => steer(Action::Cancel),
        5 => steer(Action::Release),
        6 => steer(Action::Reset),
        8 => Operation::Remove {
            selection: selection.clone(),
            by: by.clone(),
        },
        7 => Operation::Archive {
            selection: Selection::default(),
            by: by.clone(),
        },
        _ => Operation::Add {
            tasks: vec![queue::task_document(&json!({"type": "job", "input": "added"})).unwrap()],
            by: by.clone(),
        },
    };
    submit(&world, operation, by, random).await;
}

pub(super) async fn submit(world: &Arc<World>, operation: Operation, by: String, random: Random) {
    let Some(queue) = Link::open(world, SignedDuration::ZERO, random).await else {
        return;
    };
    let answer = queue.submit(operation).await;
    world.state().checker.answered(by, &answer);
}

fn some_file(world: &World) -> Option<(String, String)> {
    let files = world.state().checker.files();
    let file = files.get(world.below(files.len().max(1)))?;
    Some((file.clone(), read(world, file)?))
}

fn read(world: &World, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&world.hub.history().file(file)?).into_owned())
}

pub(super) fn push(world: &World, files: Vec<(String, Option<String>)>) {
    let writes = files
        .into_iter()
        .map(|(path, text)| (path, text.map(|text| text.into_bytes().into())))
        .collect();
    let mut history = world.hub.history();
    let (tip, message) = (
        history.tip.clone(),
        format!("by hand, push {}", history.accepted.len()),
    );
    let commit = history.build(tip.as_ref(), writes, message, Timestamp::UNIX_EPOCH);
    history.push(&commit);
    drop(history);
    world.audit();
}
