//! The tools that look at tasks and files, and that add a task.

use tokio_util::sync::CancellationToken;

use super::arguments::{AddTask, GetTask, ListTasks, ReadFile, word};
use super::reply::{self, ROOM_BYTES};
use super::{Answer, Server, keywords};
use crate::ops::add::NewTasks;
use crate::ops::{self, Author, Explainer, Phase, Selection, Snapshot};
use crate::queue;

impl Server {
    pub(super) async fn list_tasks(&self, args: ListTasks) -> Answer {
        let selection = Selection {
            group: word(&args.group).map(str::to_owned),
            kind: word(&args.kind).map(str::to_lowercase),
            states: keywords("state", &args.state, Phase::parse)?,
            ..Selection::default()
        };
        let snapshot = self.queue.refresh().await?;
        let tasks = ops::read::list(&self.queue, &snapshot, &selection)?;
        self.queue.check_archive()?;
        let explainer = self.explainer(&snapshot);
        Ok(reply::page("tasks", &tasks, &args.page, |(_, task)| {
            reply::brief(&snapshot, &explainer, task)
        }))
    }

    pub(super) async fn get_task(&self, args: GetTask, cancel: &CancellationToken) -> Answer {
        let waiting = ops::wait::task(&self.queue, &args.id);
        let snapshot = self.wait(args.wait_seconds, cancel, waiting).await?;
        let task = snapshot.find(&args.id)?;
        let task = reply::task(&snapshot, &self.explainer(&snapshot), &task, ROOM_BYTES);
        Ok(reply::one("task", &task))
    }

    pub(super) async fn add_task(&self, AddTask(fields): AddTask) -> Answer {
        let author = Author::Agent(self.session.agent.clone());
        let new = NewTasks::new(vec![queue::task_document(&fields)?], author)?;
        let added = ops::add::add(&self.queue, new).await?;
        let (snapshot, task) = (self.queue.snapshot(), added.tasks.first());
        let task = task.map(|task| reply::brief(&snapshot, &self.explainer(&snapshot), task));
        let mut reply = reply::one("task", &task);
        reply.set("warnings", &reply::warnings(&added.problems));
        Ok(reply)
    }

    pub(super) async fn read_file(&self, args: ReadFile) -> Answer {
        let path = ops::read::path(&args.path)?;
        let bytes = ops::read::file(&self.queue, &*self.queue.refresh().await?, &path).await?;
        Ok(reply::file(
            path.as_str(),
            &bytes,
            args.offset.unwrap_or(0),
            ROOM_BYTES,
        ))
    }

    pub(super) fn explainer<'a>(&self, snapshot: &'a Snapshot) -> Explainer<'a> {
        Explainer::new(snapshot, self.queue.clock().calendar())
    }
}
