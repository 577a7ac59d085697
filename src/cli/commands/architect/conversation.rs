//! Follows a run from the queue, wherever it is worked on, and puts its gates to the person.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use console::style;
use jiff::Timestamp;

use super::keyboard::Keyboard;
use super::story;
use crate::cli::output::{self, shell_word};
use crate::model::architect::{LIMITS, Limits};
use crate::model::record::State;
use crate::model::task::Task;
use crate::model::{limits, text};
use crate::queue::Queue;
use crate::rules::architect as rules;
use crate::rules::explain::{Explainer, Phase};
use crate::rules::gate::{self, Word};
use crate::rules::snapshot::Snapshot;
use crate::rules::steer::{self, Action};

const NO_OPINION: &str = "I have no opinion. Make a sensible assumption.";
/// A run that nobody has taken for this long is told why.
const UNCLAIMED: Duration = Duration::from_secs(5);

pub(super) struct Conversation<'a> {
    queue: &'a Queue,
    id: &'a str,
    /// That of this command's own worker.
    agent: Option<&'a str>,
    stands_in: bool,
    keyboard: Option<Keyboard>,
    poll: Duration,
    began: Timestamp,
    /// When that agent was last seen before this command. A pause from then is another's.
    seen_before: Option<Timestamp>,
    /// How much of the story has been told. What came before this command isn't told again.
    told: Option<usize>,
    /// The last line of progress.
    doing: String,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(
        queue: &'a Queue,
        id: &'a str,
        agent: Option<&'a str>,
        stands_in: bool,
        poll: Duration,
    ) -> Self {
        let snapshot = queue.snapshot();
        Self {
            seen_before: agent.and_then(|agent| snapshot.registry().get(agent)?.last_seen()),
            keyboard: if stands_in { None } else { Keyboard::open() },
            began: queue.clock().calendar(),
            told: None,
            doing: String::new(),
            queue,
            id,
            agent,
            stands_in,
            poll,
        }
    }

    /// Until the run has ended, or can't go on.
    pub(super) async fn hold(&mut self) -> Result<()> {
        let mut snapshot = self.queue.snapshot();
        loop {
            let task = steer::find(&snapshot, self.id)?;
            let record = story::read(self.queue, &snapshot, &task).await?;
            let limits = Limits::parse(task.field(LIMITS)).unwrap_or_default();
            let all = story::of(&record, limits);
            let news = all
                .iter()
                .skip(self.told.replace(all.len()).unwrap_or(usize::MAX));
            news.for_each(|part| output::note(part));
            if task.state == State::Completed
                || story::stoppage(self.queue, &snapshot, &task).is_some()
            {
                return Ok(());
            } else if let Some(question) = gate::question(&task) {
                snapshot = self.put(&task, question, snapshot.clone()).await?;
                continue;
            }
            let doing = self.hindrance(&snapshot, &task)?;
            let is_taken = self.agent.is_some() || task.state == State::Assigned;
            let doing = doing.or_else(|| story::doing(&record, limits).filter(|_| is_taken));
            if let Some(doing) = doing.filter(|doing| *doing != self.doing) {
                output::note(&style(&doing).dim().for_stderr().to_string());
                self.doing = doing;
            }
            snapshot = self.queue.next(&snapshot, self.poll).await?;
        }
    }

    /// What keeps it from moving just now. An error if its own worker is paused.
    fn hindrance(&self, snapshot: &Snapshot, task: &Task) -> Result<Option<String>> {
        let own = self.agent.and_then(|agent| snapshot.registry().get(agent));
        let own = own.filter(|it| it.last_seen() != self.seen_before);
        if let Some(why) = own.and_then(|it| it.text("pause_reason")) {
            bail!("{why}");
        }
        let now = self.queue.clock().calendar();
        let is_left = task.updated_at().max(Some(self.began)) < now.checked_sub(UNCLAIMED).ok();
        Ok(match Explainer::new(snapshot, now).task(task) {
            (Phase::Ready, _) if !is_left => None,
            (Phase::Stored(State::Assigned), None)
                if is_left && task.updated_at() < Some(self.began) =>
            {
                Some(format!(
                    "Another worker holds it. If that has died, `gitcrew release {}` saves waiting for its lease.",
                    shell_word(self.id)
                ))
            }
            (_, why) => why.map(|why| output::fit(&why, 600)),
        })
    }

    /// Returns the queue as it is once someone has answered, here or elsewhere.
    async fn put(
        &mut self,
        task: &Task,
        question: &str,
        seen: Arc<Snapshot>,
    ) -> Result<Arc<Snapshot>> {
        let (is_verdict, id) = (rules::seeks_verdict(task, question), shell_word(self.id));
        let question = text::inert(question);
        let (line, details) = question.split_once('\n').unwrap_or((&question, ""));
        if !details.is_empty() {
            output::note(&format!("\n{details}"));
        }
        output::note(&format!("\n{}", style(line).bold().for_stderr()));
        self.doing.clear();
        let elsewhere = answered(self.queue, task, seen, self.poll);
        let word = match (&mut self.keyboard, self.stands_in, is_verdict) {
            (_, true, true) => {
                output::note("Approved, by --yes.");
                Word::Approve
            }
            (_, true, false) => {
                output::note("Left to the model, by --yes.");
                Word::Answer(NO_OPINION.to_owned())
            }
            (Some(keyboard), ..) => tokio::select! {
                word = typed(keyboard, is_verdict) => word?,
                moved = elsewhere => {
                    output::note("\nThat was answered elsewhere.");
                    return moved;
                }
            },
            (None, _, true) => {
                output::note(&format!(
                    "Waiting for `gitcrew approve {id}` or `gitcrew reject {id} NOTE`."
                ));
                return elsewhere.await;
            }
            (None, _, false) => {
                output::note(&format!("Waiting for `gitcrew answer {id} TEXT`."));
                return elsewhere.await;
            }
        };
        // A yes is for what was shown, and not for a later gate that the run has reached meanwhile.
        let latest = self.queue.refresh().await?;
        if is_at_gate(&latest, task) {
            super::by_name(self.queue, Action::Gate(word), vec![task.id.clone()]).await?;
        }
        Ok(self.queue.snapshot())
    }
}

fn is_at_gate(snapshot: &Snapshot, then: &Task) -> bool {
    let now = snapshot.task(&then.file);
    now.is_some_and(|now| now.state == State::Waiting && now.resume == then.resume)
}

async fn answered(
    queue: &Queue,
    task: &Task,
    mut seen: Arc<Snapshot>,
    poll: Duration,
) -> Result<Arc<Snapshot>> {
    while is_at_gate(&seen, task) {
        seen = queue.next(&seen, poll).await?;
    }
    Ok(seen)
}

async fn typed(keyboard: &mut Keyboard, is_verdict: bool) -> Result<Word> {
    keyboard.forget();
    if is_verdict {
        output::note("Type y, or what to change.");
    }
    loop {
        let Some(said) = keyboard.reply().await else {
            bail!("there is no more input");
        };
        match said.to_lowercase().as_str() {
            "" => {}
            _ if said.len() > limits::QUESTION_BYTES => output::note("That is over 64 KiB."),
            _ if !is_verdict => return Ok(Word::Answer(said)),
            "n" | "no" | "不" | "否" => output::note("What should change?"),
            _ if rules::is_agreement(&said) => return Ok(Word::Approve),
            _ => return Ok(Word::Reject(said)),
        }
    }
}
