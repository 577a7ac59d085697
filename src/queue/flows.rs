//! Flows and their runs, for programs and for the command line.

use std::sync::Arc;

use super::{Error, Queue, WAIT_POLL};
use crate::format::flow::Flow;
use crate::format::flow::run::{self, RunFile, RunState};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::Operation;
use crate::rules::features::flows::{self, Report, Request, Verb, catalog, life};
use crate::rules::lifecycle::readiness;
use crate::rules::lifecycle::steer::{Action, Selection};
use crate::rules::snapshot::Snapshot;

/// A flow, and the values to run it with.
///
/// ```no_run
/// # async fn example(queue: gitcrew::Queue) -> Result<(), gitcrew::Error> {
/// use gitcrew::NewRun;
///
/// let run = queue.run_flow(NewRun::named("research").set("subject", "tides")).await?;
/// let run = queue.wait_run(run.id()).await?;
/// let report = queue.task(&run.task_id("review")).await?.result();
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct NewRun {
    origin: Origin,
    given: Vec<(String, String)>,
    id: Option<String>,
}

#[derive(Clone, Debug)]
enum Origin {
    Named(String),
    Read(Arc<Flow>),
}

impl NewRun {
    /// A run of the queue's flow `flows/NAME.yaml`, or of the learnt pattern with that name.
    pub fn named(name: impl Into<String>) -> Self {
        Self::of(Origin::Named(name.into()))
    }

    /// A run of the flow that this YAML or JSON text defines. The flow needn't be in the queue.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let flow = Flow::parse("flow", text.as_bytes());
        let flow = flow.map_err(|flaw| Error::invalid(format!("not a flow: {flaw}")))?;
        Ok(Self::read(Arc::new(flow)))
    }

    /// Gives a parameter its value, as `--set` does.
    #[must_use]
    pub fn set(mut self, parameter: impl Into<String>, value: impl Into<String>) -> Self {
        self.given.push((parameter.into(), value.into()));
        self
    }

    /// Chooses the run's id. An id that is in use is refused, so a repeated call can't pay for a second run.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    pub(crate) fn read(flow: Arc<Flow>) -> Self {
        Self::of(Origin::Read(flow))
    }

    fn of(origin: Origin) -> Self {
        Self {
            origin,
            given: Vec::new(),
            id: None,
        }
    }
}

/// One run of a flow, as it stood at some commit of the queue.
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) file: Arc<RunFile>,
    state: RunState,
    completed: usize,
    skipped: usize,
}

impl Run {
    /// Its id, which is also the `group` of its steps.
    pub fn id(&self) -> &str {
        &self.file.id
    }

    /// The name of its flow.
    pub fn flow(&self) -> &str {
        &self.file.flow
    }

    /// The run's state.
    pub fn state(&self) -> RunState {
        self.state
    }

    /// How many of its steps have completed, and how many it has.
    pub fn progress(&self) -> (usize, usize) {
        (self.completed, self.file.steps.len())
    }

    /// How many of its steps were skipped.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    /// The ids of its steps, in the flow's order.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.file.steps.iter().map(String::as_str)
    }

    /// The id of a step's task, for [`Queue::task`].
    pub fn task_id(&self, step: &str) -> String {
        run::task_id(self.id(), step)
    }

    pub(crate) fn at(snapshot: &Snapshot, file: Arc<RunFile>) -> Self {
        Self {
            state: life::state(snapshot, &file),
            completed: life::count(snapshot, &file, State::Completed),
            skipped: life::count(snapshot, &file, State::Skipped),
            file,
        }
    }

    pub(crate) fn find(snapshot: &Snapshot, id: &str) -> Result<Self, Error> {
        Ok(Self::at(snapshot, flows::find(snapshot, id)?))
    }

    /// Newest first.
    pub(crate) fn all(snapshot: &Snapshot) -> Vec<Self> {
        let mut files = Vec::from_iter(snapshot.flows.runs().cloned());
        files.sort_by_cached_key(|file| std::cmp::Reverse(file.created_at()));
        files.into_iter().map(|it| Self::at(snapshot, it)).collect()
    }
}

/// A step can be named by its own id or by its task's id. A request that the run's state doesn't allow fails
/// as [`Invalid`](super::ErrorKind::Invalid). Each method that changes a run returns the updated run.
impl Queue {
    /// Creates a run and starts it, in one commit.
    pub async fn run_flow(&self, new: NewRun) -> Result<Run, Error> {
        self.create(new, true).await
    }

    /// Creates a run as a draft. Later edits of the flow don't affect the run.
    pub async fn create_run(&self, new: NewRun) -> Result<Run, Error> {
        self.create(new, false).await
    }

    /// Publishes the steps of a draft as tasks.
    pub async fn start_run(&self, run: &str) -> Result<Run, Error> {
        self.steer_run(run, Verb::Start).await
    }

    /// Every run that can be read, newest first, as the remote has it now.
    pub async fn runs(&self) -> Result<Vec<Run>, Error> {
        let runs = Run::all(&*self.refresh().await?);
        self.check_archive().map(|()| runs)
    }

    /// The run with this id, as the remote has it now.
    pub async fn run(&self, run: &str) -> Result<Run, Error> {
        let run = Run::find(&*self.refresh().await?, run);
        self.check_archive().and(run)
    }

    /// Waits until the run has completed, failed or been cancelled.
    pub async fn wait_run(&self, run: &str) -> Result<Run, Error> {
        self.refresh().await?;
        let ended = self.until_run_ends(run).await?;
        self.check_archive().map(|()| ended)
    }

    /// The unclaimed steps that wait only for a worker, or for room under the run's `max_parallelism`.
    pub async fn ready_steps(&self, run: &str) -> Result<Vec<Task>, Error> {
        let ready = self.ready_at(&*self.refresh().await?, run)?;
        self.check_archive()?;
        Ok(ready.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    /// Completes a ready or failed step with `result`, without a worker. `outputs` has the path and content
    /// of each file that the step declares. A step with `approval` or `review` then waits for that.
    pub async fn complete_step(
        &self,
        run: &str,
        step: &str,
        result: &str,
        outputs: &[(&str, &[u8])],
    ) -> Result<Run, Error> {
        let outputs = outputs.iter();
        let report = Report::Result {
            text: result.to_owned(),
            outputs: outputs.map(|it| (it.0.to_owned(), it.1.into())).collect(),
        };
        let step = step.to_owned();
        self.steer_run(run, Verb::Advance { step, report }).await
    }

    /// Fails a ready step, even if it has attempts left.
    pub async fn fail_step(&self, run: &str, step: &str, error: &str) -> Result<Run, Error> {
        let (step, report) = (step.to_owned(), Report::Error(error.to_owned()));
        self.steer_run(run, Verb::Advance { step, report }).await
    }

    /// Cancels `step`. With `None`, cancels the run and all of its unfinished tasks.
    pub async fn cancel_run(&self, run: &str, step: Option<&str>) -> Result<Run, Error> {
        let step = step.map(str::to_owned);
        self.steer_run(run, Verb::Cancel { step }).await
    }

    /// Retries `step`. With `None`, retries every failed, cancelled or stale step.
    pub async fn retry_run(&self, run: &str, step: Option<&str>) -> Result<Run, Error> {
        let step = step.map(str::to_owned);
        self.steer_run(run, Verb::Retry { step, note: None }).await
    }

    /// Makes a task, and every task that depends on it, pending again. Returns the tasks that
    /// changed. If they are steps of a run, the run is reopened.
    pub async fn reset_downstream(&self, task: &str) -> Result<Vec<Task>, Error> {
        let reset = Operation::Steer {
            action: Action::ResetDownstream,
            selection: Selection {
                names: vec![task.to_owned()],
                ..Selection::default()
            },
            by: self.user().await,
        };
        let changed = self.submit(reset).await?.tasks;
        Ok(changed.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    pub(crate) async fn until_run_ends(&self, run: &str) -> Result<Run, Error> {
        self.until(WAIT_POLL, |snapshot| {
            Ok(Some(Run::find(snapshot, run)?).filter(|run| run.state.is_finished()))
        })
        .await
    }

    pub(crate) fn ready_at(&self, snapshot: &Snapshot, run: &str) -> Result<Vec<Arc<Task>>, Error> {
        let (run, now) = (flows::find(snapshot, run)?, self.clock().calendar());
        let tasks = life::steps(snapshot, &run).filter_map(|(_, task)| task);
        let ready = tasks.filter(|task| {
            task.state == State::Pending && readiness::obstacle(snapshot, task, now).is_none()
        });
        Ok(ready.cloned().collect())
    }

    pub(crate) async fn steer_run(&self, run: &str, verb: Verb) -> Result<Run, Error> {
        let request = Request {
            run: run.to_owned(),
            verb,
        };
        let by = self.user().await;
        self.submit(Operation::Flow { request, by }).await?;
        Run::find(&self.snapshot(), run)
    }

    pub(crate) async fn create(&self, new: NewRun, start: bool) -> Result<Run, Error> {
        let NewRun { origin, given, id } = new;
        let flow = match origin {
            Origin::Named(name) => catalog::find(&*self.refresh().await?, &name)?,
            Origin::Read(flow) => flow,
        };
        let id = id.unwrap_or_else(|| format!("{}-{}", slug(&flow.name), &self.random_id()[..8]));
        (self.steer_run(&id, Verb::Create { flow, given, start })).await
    }
}

fn slug(name: &str) -> String {
    let lower = name.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric());
    match Vec::from_iter(words.filter(|word| !word.is_empty())).join("-") {
        slug if slug.is_empty() => "run".to_owned(),
        slug => text::head(&slug, 30).trim_end_matches('-').to_owned(),
    }
}
