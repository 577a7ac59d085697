//! Decides whether a signal wakes an agent, in three layers: state, salience and waking. No model is asked.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::shifts::{self, Duty};
use crate::format::agenda::ambient::{self, Ambient};
use crate::format::agenda::interests::{self, Haystack, Interests};
use crate::format::agenda::journal;
use crate::format::agenda::signal::{self, CRITICAL, Form, Signal};
use crate::format::document::{self, Document};
use crate::format::prompt::render;
use crate::format::task::Task;
use crate::format::{gate, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::delegate;
use crate::rules::lifecycle::add;
use crate::rules::snapshot::Snapshot;

/// The longest chain of agents waking each other, with no person or schedule in between.
pub(crate) const MOST_HOPS: u32 = 20;
/// A chain can branch, so there is also a limit on how often agents may wake one agent in a day.
const WAKES_A_DAY: u32 = 50;
const WAKING: &str = include_str!("prompts/waking.md");
/// The task's field that says what woke its agent.
const WAKE: &str = "wake";
/// The task's field that lists the signals that reached its agent without waking it.
const AMBIENT: &str = "ambient";

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Ruling {
    pub(crate) agent: String,
    pub(crate) wakes: bool,
    /// The layer that made the decision.
    pub(crate) layer: Layer,
    pub(crate) score: f64,
    pub(crate) threshold: f64,
    /// The agent's keywords that were found in the event.
    pub(crate) keywords: Vec<String>,
    pub(crate) why: String,
    /// The id of the task that was created, if the agent woke.
    pub(crate) task: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Layer {
    State,
    Salience,
    Waking,
}

/// `words` are the words of an event. Without them the signal is addressed to the agent, and fully relevant.
pub(crate) fn judge(
    snapshot: &Snapshot,
    agent: &str,
    signal: &Signal,
    words: Option<&Haystack>,
    now: Timestamp,
) -> Ruling {
    let usual = Interests::default();
    let interests = snapshot
        .team
        .role(agent)
        .map_or(&usual, |role| &role.interests);
    let found = words.map(|words| interests.matches(words));
    let weights = found
        .as_ref()
        .map(|all| all.iter().map(|it| it.weight).sum());
    let (score, threshold) = match signal.form {
        Form::Reminder => (1.0, interests.threshold()),
        _ => (
            interests::score(weights.unwrap_or(1.0), signal.priority),
            interests.threshold(),
        ),
    };
    let (wakes, layer, why) = match shifts::duty(snapshot, agent, now) {
        duty @ Duty::Away => (false, Layer::State, duty.describe(snapshot, agent)),
        duty @ Duty::Off(_) if signal.priority < CRITICAL => {
            let then = words.map_or("", |_| ", and won't wake for it then");
            (false, Layer::State, duty.describe(snapshot, agent) + then)
        }
        _ if score < threshold && found.as_ref().is_some_and(Vec::is_empty) => (
            false,
            Layer::Salience,
            "none of its keywords is in it".to_owned(),
        ),
        _ if score < threshold => (
            false,
            Layer::Salience,
            "it scores under the threshold".to_owned(),
        ),
        _ => match restraint(snapshot, agent, signal, now) {
            Some(why) => (false, Layer::Waking, why),
            None => (true, Layer::Waking, "it reaches the threshold".to_owned()),
        },
    };
    Ruling {
        agent: agent.to_owned(),
        wakes,
        layer,
        score,
        threshold,
        keywords: Vec::from_iter(found.iter().flatten().map(|it| it.typed.clone())),
        why,
        task: None,
    }
}

/// Why a signal from an agent may not wake `agent` now, such as a chain that is too long.
fn restraint(snapshot: &Snapshot, agent: &str, signal: &Signal, now: Timestamp) -> Option<String> {
    if signal.cause.as_ref()?.hops > MOST_HOPS {
        return Some(format!(
            "agents have woken each other {MOST_HOPS} times in a row, which is the limit"
        ));
    }
    let today = shifts::hours(snapshot, agent).today(now);
    match super::own(&snapshot.agenda.journals, agent) {
        Err(why) => Some(why.message),
        Ok(journal) => (journal.woken)
            .filter(|(day, count)| *day >= today && *count >= WAKES_A_DAY)
            .map(|_| format!("agents have woken it {WAKES_A_DAY} times today, which is the limit")),
    }
}

/// Creates a task if the ruling wakes the agent, and otherwise adds the signal to the agent's buffer.
pub(super) fn carry_out(
    draft: &mut Draft<'_>,
    signal: &Signal,
    ruling: &mut Ruling,
) -> Result<(), Refusal> {
    let agent = &ruling.agent;
    if !ruling.wakes {
        let mut buffer = super::own(&draft.snapshot.agenda.ambient, agent)?;
        buffer.add(signal, ruling.score, draft.now);
        return super::save(draft, agent, ambient::FILE, &buffer);
    }
    if signal.cause.is_some() {
        let mut journal = super::own(&draft.snapshot.agenda.journals, agent)?;
        let today = shifts::hours(&draft.snapshot, agent).today(draft.now);
        let (day, count) = journal
            .woken
            .filter(|(day, _)| *day >= today)
            .unwrap_or((today, 0));
        journal.woken = Some((day, count + 1));
        super::save(draft, agent, journal::FILE, &journal)?;
    }
    let id = loop {
        let (form, agent) = (signal.form.as_str(), text::head(agent, 64));
        let id = format!("{form}-{agent}-{}", &draft.random.id()[..6]);
        if draft.snapshot.named(&id).is_empty() {
            break id;
        }
    };
    let mut task = task(&id, agent, signal);
    // Tasks are created a microsecond apart, so that a night's messages are read in order of arrival.
    let place = Duration::from_micros(draft.outcome.tasks.len() as u64);
    task.set("created_at", &format!("{:.6}", draft.now + place));
    add::add(draft, &[task], agent)?;
    ruling.task = Some(id);
    Ok(())
}

fn task(id: &str, agent: &str, signal: &Signal) -> Document {
    let (form, heading) = (signal.form.as_str(), signal.heading());
    let said = gate::unmarked(&signal.text);
    let input = render(
        WAKING,
        &[(form, "yes"), ("heading", &heading), ("text", &said)],
    );
    let mut wake = json!({"by": form, "source": signal.source});
    if let Form::Event { kind, .. } = &signal.form {
        wake["kind"] = json!(kind);
    }
    let mut task = Document::default();
    task.set("id", id);
    let gist = text::one_line(text::head(&said, 80));
    task.set("title", format!("{heading}: {gist}").trim_end_matches(": "));
    task.set("agent", agent);
    task.set("priority", &signal::priority_json(signal.priority));
    task.set("input", &input);
    if let Some(cause) = &signal.cause {
        (wake["task"], wake["hops"]) = (json!(cause.task), json!(cause.hops));
        // Sending a message must not get around the sender's budget or gate.
        if cause.shares_budget {
            task.set("parent", &cause.task);
        }
        (cause.approval.iter()).for_each(|approval| task.set("approval", approval));
    }
    task.set(WAKE, &wake);
    task
}

/// The task's record of the signal that created it.
pub(crate) fn woken_by(task: &Task) -> Option<serde_json::Value> {
    task.field(WAKE)
}

/// How many agents' signals in a row have led to `task`.
pub(crate) fn hops(snapshot: &Snapshot, task: &Task) -> u32 {
    let own = |task: &Task| woken_by(task)?["hops"].as_u64();
    let most = delegate::lineage(snapshot, task)
        .into_iter()
        .filter_map(own)
        .max();
    most.map_or(0, |hops| hops.min(u64::from(MOST_HOPS)) as u32)
}

/// The sender of the message that created `task` or the ancestor that it does work for.
pub(crate) fn sender(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let mut lineage = delegate::lineage(snapshot, task).into_iter();
    let wake = lineage
        .find_map(woken_by)
        .filter(|wake| wake["by"] == "message")?;
    wake["source"].as_str().map(str::to_owned)
}

/// Moves the agent's buffered signals into the task that it is claiming, where a retry finds them too.
pub(super) fn hand_over(draft: &mut Draft<'_>, task: &mut Document, agent: &str) {
    let Some(file) = draft.snapshot.agenda.ambient.get(agent) else {
        return;
    };
    // The task's author may have set a field of that name, which is left alone unless it is a list
    // of strings.
    let earlier = task
        .get(AMBIENT)
        .map_or(Ok(Vec::new()), |raw| serde_json::from_str(raw.get()));
    if let (Ok(lines), Ok(mut all)) = (file.read.map(Ambient::lines), earlier) {
        all.extend(lines);
        all.drain(..all.len().saturating_sub(2 * ambient::MOST_ITEMS));
        task.set_lines(AMBIENT, &Vec::from_iter(all.iter().map(document::raw)));
        let taken = file.path.to_owned();
        draft.write(&taken, None);
    }
}

/// What was [handed over](hand_over) to `task`, as a list for a prompt.
pub(crate) fn ambient(task: &Task) -> String {
    let lines = task
        .document
        .get(AMBIENT)
        .and_then(|raw| serde_json::from_str(raw.get()).ok());
    let lines: Vec<String> = lines.unwrap_or_default();
    let items = lines
        .iter()
        .map(|line| format!("- {}", gate::unmarked(line)));
    Vec::from_iter(items).join("\n")
}
