//! The tools that look at tasks and files, and that add a task.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::reply::{self, ROOM_BYTES};
use super::specs::Arguments;
use super::{Answer, Server};
use crate::model::path::QueuePath;
use crate::model::record::State;
use crate::model::task::Task;
use crate::model::task::table::{self, Trait};
use crate::model::{fields, text};
use crate::queue::{self, Error};
use crate::rules::explain::{Explainer, Phase};
use crate::rules::snapshot::Snapshot;
use crate::rules::steer::{self, Selection};
use crate::rules::{Operation, graph, problems, reach};

const WARNINGS: usize = 10;

impl Server {
    pub(super) async fn list_tasks(&self, args: &Arguments) -> Answer {
        let selection = Selection {
            names: Vec::new(),
            group: args.word("group").map(str::to_owned),
            states: (args.keywords("state", Phase::parse)).map_err(Error::invalid)?,
        };
        let snapshot = self.queue.refresh().await?;
        let mut tasks = selection.resolve(&snapshot, self.queue.clock().calendar())?;
        self.queue.check_archive()?;
        if let Some(kind) = args.word("type").map(str::to_lowercase) {
            tasks.retain(|task| task.kind.as_ref() == Some(&kind));
        }
        let (tasks, explainer) = (graph::phases(&snapshot, &tasks), self.explainer(&snapshot));
        Ok(reply::page("tasks", &tasks, args, |(_, task)| {
            reply::brief(&snapshot, &explainer, task)
        }))
    }

    pub(super) async fn get_task(&self, args: &Arguments, cancel: &CancellationToken) -> Answer {
        let find = |snapshot: &Snapshot| steer::find(snapshot, args.text("id"));
        let has_ended = |snapshot: &Snapshot| {
            let state = find(snapshot)?.state;
            Ok(state.is_finished() || state == State::Waiting)
        };
        let snapshot = self.wait(args, cancel, has_ended).await?;
        let (task, explainer) = (find(&snapshot)?, self.explainer(&snapshot));
        let task = reply::task(&snapshot, &explainer, &task, ROOM_BYTES);
        Ok(reply::one("task", &task))
    }

    pub(super) async fn add_task(&self, args: &Arguments) -> Answer {
        let task = queue::task_document(&args.0)?;
        let mut reserved = table::with(Trait::ByWorker).chain(["state", "status"]);
        if let Some(key) = reserved.find(|key| task.has_key(key)) {
            let why = format!("`{key}` is the queue's to set; leave it out");
            return Err(Error::invalid(why));
        }
        let says = |key: &&str| task.get(key).is_some_and(|it| !fields::is_blank(it));
        if !["input", "prompt", "description", "title"].iter().any(says) {
            let why = "the task asks for nothing; give it an `input`";
            return Err(Error::invalid(why));
        }
        reach::check_outputs(&task).map_err(Error::invalid)?;
        let (tasks, by) = (vec![task], self.agent.clone());
        let added = self.queue.submit(Operation::Add { tasks, by }).await?.tasks;
        let (snapshot, task) = (self.queue.snapshot(), added.first());
        let task = task.map(|task| reply::brief(&snapshot, &self.explainer(&snapshot), task));
        let mut reply = reply::one("task", &task);
        reply.set("warnings", &self.warnings(&snapshot, added.iter()));
        Ok(reply)
    }

    pub(super) async fn read_file(&self, args: &Arguments) -> Answer {
        let path = QueuePath::parse(args.text("path")).map_err(Error::invalid)?;
        let snapshot = self.queue.refresh().await?;
        let Some(bytes) = self.queue.read_at(&snapshot, path.as_str()).await? else {
            return Err(Error::invalid(format!(
                "the queue has no file {path}; a task's `outputs` are there once it has completed"
            )));
        };
        let offset = args.number("offset").unwrap_or(0);
        Ok(reply::file(path.as_str(), &bytes, offset, ROOM_BYTES))
    }

    /// What will keep freshly written tasks from running as their author expects.
    pub(super) fn warnings<'a>(
        &self,
        snapshot: &Snapshot,
        written: impl Iterator<Item = &'a Arc<Task>>,
    ) -> Vec<String> {
        let found = problems::of_written(snapshot, written, self.queue.clock().calendar());
        let shown = found.iter().take(WARNINGS);
        (shown.map(|problem| text::abridge(&problem.to_string(), 400))).collect()
    }

    pub(super) fn explainer<'a>(&self, snapshot: &'a Snapshot) -> Explainer<'a> {
        Explainer::new(snapshot, self.queue.clock().calendar())
    }
}
