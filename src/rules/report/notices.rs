//! What a commit should tell people. A notice reports a change, so only one commit ever gives that notice.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::explain;
use crate::format::commit::{CommitAction, Transition};
use crate::format::ledger::Ledger;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::features::delegate;
use crate::rules::features::flows::life;
use crate::rules::lifecycle::readiness::{self, Obstacle};
use crate::rules::policy::budget::{self, Shortfall};
use crate::rules::policy::gate::{self, Wait};
use crate::rules::policy::review;
use crate::rules::snapshot::Snapshot;

const TITLE_BYTES: usize = 100;
const DETAIL_BYTES: usize = 600;

#[derive(Clone, Debug)]
pub(crate) struct Notice {
    pub(crate) kind: Kind,
    /// Whether a spent budget is the cause, whatever the notice's kind.
    pub(crate) is_for_budget: bool,
    pub(crate) task: Option<String>,
    pub(crate) run: Option<String>,
    /// May contain text from people and models, unescaped.
    pub(crate) text: String,
}

/// The queue before and after a commit.
struct Change<'a> {
    before: &'a Snapshot,
    after: &'a Snapshot,
}

/// What a notice is about, in the order in which a message lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Budget,
    Run,
    Waiting,
    Failed,
    /// An agent's own words.
    Message,
}

impl Kind {
    pub(crate) const ALL: [Self; 5] = [
        Self::Budget,
        Self::Run,
        Self::Waiting,
        Self::Failed,
        Self::Message,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Budget => "budget",
            Self::Run => "run",
            Self::Waiting => "waiting",
            Self::Failed => "failed",
            Self::Message => "message",
        }
    }

    pub(crate) fn parse(word: &str) -> Result<Self, String> {
        let words = Self::ALL.map(Self::as_str);
        let kind = Self::ALL.into_iter().find(|kind| kind.as_str() == word);
        kind.ok_or_else(|| {
            let hint = match text::closest(word, words.into_iter()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("expected any of {}", words.join(", ")),
            };
            format!("unknown kind `{word}` in `on`: {hint}")
        })
    }
}

/// The notices for the commit whose `transitions` turned `before` into `after`.
pub(crate) fn of_commit(
    before: &Snapshot,
    after: &Snapshot,
    transitions: &[Transition],
    now: Timestamp,
) -> Vec<Notice> {
    let change = Change { before, after };
    let (mut runs, mut tasks) = (BTreeSet::new(), IndexMap::new());
    for transition in transitions {
        if transition.action.is_about_a_run() {
            runs.extend(transition.task.as_deref());
        } else {
            change.follow(transition, &mut tasks);
        }
    }
    let runs = runs.into_iter().filter_map(|id| change.ended_run(id));
    let mut notices = change.spent_days(now);
    notices.extend(runs.chain(tasks.into_values()));
    notices
}

impl Notice {
    /// A message from `agent`, sent while it works on `task`.
    pub(crate) fn message(task: &Task, agent: &str, words: &str) -> Self {
        let agent = text::one_line(text::head(agent, TITLE_BYTES));
        Self {
            task: Some(task.id.clone()),
            ..Self::new(
                Kind::Message,
                format!("From {agent}, on {}: {words}", name(task)),
            )
        }
    }

    pub(crate) fn new(kind: Kind, text: String) -> Self {
        Self {
            kind,
            is_for_budget: kind == Kind::Budget,
            task: None,
            run: None,
            text,
        }
    }

    fn about(kind: Kind, task: &Task, headline: &str, detail: &str) -> Self {
        let detail = text::abridge(&text::one_line(detail), DETAIL_BYTES);
        Self {
            task: Some(task.id.clone()),
            ..Self::new(kind, format!("{headline}: {}: {detail}", name(task)))
        }
    }
}

impl<'a> Change<'a> {
    /// Adds the notices that one transition causes for its task, the task's dependents and its
    /// ancestors. `notices` is keyed by file.
    fn follow(&self, transition: &Transition, notices: &mut IndexMap<&'a str, Notice>) {
        let Self { before, after } = *self;
        let action = &transition.action;
        let file = (transition.file.as_ref())
            .filter(|_| !matches!(action, CommitAction::Claimed | CommitAction::Archived));
        let Some(task) = file.and_then(|file| after.task(file)) else {
            return;
        };
        let was_failed = |task: &Task| {
            let earlier = before.task(&task.file);
            earlier.is_some_and(|earlier| earlier.state == State::Failed)
        };
        if *action == CommitAction::Failed && task.state == State::Failed && !was_failed(task) {
            let error = task.last_error().unwrap_or("no reason is on record");
            let failed = Notice::about(Kind::Failed, task, "Failed", error);
            let held = notices.get(task.file.as_str());
            let is_for_budget = held.is_some_and(|held| held.is_for_budget);
            notices.insert(
                &task.file,
                Notice {
                    is_for_budget,
                    ..failed
                },
            );
        }
        let group = after.awaited_group(task).filter(|it| after.is_met(it));
        let names = [task.id.as_str()].into_iter().chain(group);
        let freed = task
            .state
            .is_success()
            .then(|| names.flat_map(|name| after.dependents(name)));
        let concerned = after.watchers(&task.id).chain(after.reviewed_by(task));
        for task in freed.into_iter().flatten().chain(concerned).chain([task]) {
            let earlier = before.task(&task.file);
            if needs_person(after, task) && !earlier.is_some_and(|it| needs_person(before, it)) {
                let why = undecided(after, task).unwrap_or_else(|| explain::decision(after, task));
                let notice = Notice::about(Kind::Waiting, task, "Needs you", &why);
                notices.insert(&task.file, notice);
            }
        }
        let agent = transition.by.as_deref().unwrap_or_default();
        if *action != CommitAction::Added
            && let Some((owner, why)) = self.spent_task(task, agent)
        {
            let spent = || Notice::about(Kind::Budget, owner, "Budget reached", &why);
            let notice = notices.entry(&owner.file).or_insert_with(spent);
            notice.is_for_budget = true;
        }
    }

    /// The task or ancestor that has work left, and has just spent its budget.
    fn spent_task(&self, task: &'a Task, agent: &str) -> Option<(&'a Task, String)> {
        let why = |snapshot, task| match budget::task_allows(snapshot, task) {
            Err(Shortfall::Spent(why)) => Some(why),
            _ => None,
        };
        let lineage = delegate::lineage(self.after, task);
        // Search from the root down, since a spent budget also holds up every descendant.
        let (owner, reason) = (lineage.into_iter().rev())
            .filter(|owner| has_work_left(owner))
            .find_map(|owner| Some((owner, why(self.after, owner)?)))?;
        let earlier = self.before.task(&owner.file)?;
        let is_news = why(self.before, earlier).is_none();
        (is_news && budget::seems_paid(self.after, owner, &[agent])).then_some((owner, reason))
    }

    fn spent_days(&self, now: Timestamp) -> Vec<Notice> {
        let day = budget::today(self.after, now);
        // What a running attempt holds isn't spent yet.
        let settled = |snapshot: &Snapshot| {
            let whole = snapshot.ledger(day).ok()?;
            let mut ledger = Ledger::clone(&whole);
            let running = whole
                .charges()
                .filter(|it| budget::is_running(snapshot, it));
            running.for_each(|charge| ledger.remove(&charge.token));
            Some(ledger)
        };
        let Some((before, after)) = settled(self.before).zip(settled(self.after)) else {
            return Vec::new();
        };
        let days = &self.after.settings().days;
        let agents = after.spent.iter().map(|row| &row.agent);
        let agents = agents.chain(after.charges().map(|charge| &charge.agent));
        let agents = BTreeSet::from_iter(agents.map(|agent| agent.to_lowercase()));
        let spenders = agents.iter().map(|agent| Some(agent.as_str()));
        let notice = |spender: Option<&str>| {
            let budget = days.of(spender);
            let cap = budget.cap;
            let is_spent = |ledger: &Ledger| cap.less(&ledger.counted(&budget)).is_spent();
            (is_spent(&after) && !is_spent(&before)).then(|| {
                let whose = text::one_line(text::head(spender.unwrap_or("the queue"), TITLE_BYTES));
                let text = format!(
                    "Budget reached: {whose} has spent its {cap} for {day}, so its paid work waits for midnight, or for {}{}",
                    text::one_line(&budget.command()),
                    text::one_line(&budget::guess_note(&budget, &after)),
                );
                Notice::new(Kind::Budget, text)
            })
        };
        [None]
            .into_iter()
            .chain(spenders)
            .filter_map(notice)
            .collect()
    }

    fn ended_run(&self, id: &str) -> Option<Notice> {
        let run = self.after.flows.run(id).filter(|run| run.is_closed)?;
        let earlier = self.before.flows.run(id);
        if earlier.is_some_and(|earlier| earlier.is_closed && earlier.state == run.state) {
            return None;
        }
        let text = format!(
            "Run {}: {id}, of the flow {}, with {}",
            run.state,
            text::one_line(text::head(&run.flow, TITLE_BYTES)),
            life::describe(self.after, run),
        );
        Some(Notice {
            run: Some(id.to_owned()),
            ..Notice::new(Kind::Run, text)
        })
    }
}

/// A task's start can be approved at any time, but needs a person only once its dependencies are done.
fn needs_person(snapshot: &Snapshot, task: &Task) -> bool {
    match gate::wait(task) {
        Some(Wait::Start) => {
            (task.depends_on.iter().rev()).all(|name| snapshot.is_met(name))
                && readiness::upstream(snapshot, task).is_none()
        }
        None if task.state == State::Pending => undecided(snapshot, task).is_some(),
        _ => task.state == State::Waiting && !review::is_under_way(snapshot, task),
    }
}

/// Why the `when` of a task whose turn has come can't be decided.
fn undecided(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let is_due = task.state == State::Pending
        && task.when.is_some()
        && (task.depends_on.iter().rev()).all(|name| snapshot.is_met(name));
    match is_due.then(|| readiness::upstream(snapshot, task))?? {
        Obstacle::Held(why) => Some(why),
        _ => None,
    }
}

fn has_work_left(task: &Task) -> bool {
    matches!(
        task.state,
        State::Pending | State::Suspended | State::Failed
    ) || gate::question(task).is_some()
}

/// The task's id and title, as in `post "Write the launch post"`.
fn name(task: &Task) -> String {
    let title = task.title.as_deref().filter(|title| *title != task.id);
    let title = title.map(|title| format!(" \"{}\"", text::abridge(title, TITLE_BYTES)));
    text::one_line(&format!("{}{}", task.id, title.unwrap_or_default()))
}
