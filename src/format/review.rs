//! Agent review as data: a task's `review`, a reviewer's verdict, and the record of each round.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::builtin::Builtin;
use super::commit::CommitAction;
use super::record::State;
use super::task::{CORRECTION, Task};
use super::{fields, gate, ids, limits, schema, text};

/// The field in which a review task names the task that it judges.
pub(crate) const REVIEW_OF: &str = "review_of";
/// The field in which a task lists its [`Round`]s.
pub(crate) const ROUNDS: &str = "review_rounds";
const USUAL_TYPE: &str = "review";
const USUAL_ROUNDS: u32 = 3;
const MOST_ROUNDS: u32 = 20;
const EXPECTED: &str = r#"expected the reviewer's type, or {"type", "agent", "prompt", "rounds"}; put data of your own under `context`"#;

/// Who reviews a task's result. It has a type, an agent or both.
#[derive(Clone, Debug)]
pub(crate) struct Review {
    /// In lower case.
    pub(crate) kind: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) prompt: Option<String>,
    /// After this many noes in a row, a person decides.
    pub(crate) rounds: u32,
}

/// The result of a review task.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Verdict {
    pub(crate) approve: bool,
    #[serde(default)]
    pub(crate) notes: String,
}

/// One review of one result. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Round {
    /// Counted from 1, and from 1 again after a pass or a person's decision.
    pub(crate) round: u32,
    /// The review task's id.
    pub(crate) task: String,
    /// The [`Task::review_subject`] that it judges.
    pub(crate) subject: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approve: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) notes: Option<String>,
    /// Whether its no made the task run again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) sent_back: bool,
}

impl Review {
    pub(crate) fn parse(raw: &RawValue) -> Result<Option<Self>, String> {
        let mut review = Self {
            kind: None,
            agent: None,
            prompt: None,
            rounds: USUAL_ROUNDS,
        };
        let word = fields::text_or_json(raw).trim().to_lowercase();
        match (fields::object(raw), word.as_str()) {
            (Some(object), _) => {
                for (key, raw) in object.entries().filter(|(_, raw)| !fields::is_off(raw)) {
                    review
                        .set(key, raw)
                        .map_err(|why| format!("`{}`: {why}", text::head(key, 40)))?;
                }
            }
            (_, "no" | "none" | "0") => return Ok(None),
            _ if fields::is_off(raw) => return Ok(None),
            (_, "true" | "yes" | "1") => {}
            _ if raw.get().starts_with('"') && !word.contains(char::is_whitespace) => {
                review.kind = Some(word)
            }
            _ => return Err(EXPECTED.to_owned()),
        }
        if review.kind.is_none() && review.agent.is_none() {
            review.kind = Some(USUAL_TYPE.to_owned());
        }
        if review.kind.as_deref().is_some_and(Builtin::is_reserved) {
            return Err("that type is gitcrew's own".to_owned());
        }
        Ok(Some(review))
    }

    fn set(&mut self, key: &str, raw: &RawValue) -> Result<(), String> {
        match key {
            "type" => {
                self.kind = Some(fields::name(raw)?.to_lowercase()).filter(|it| !it.is_empty())
            }
            "agent" => self.agent = Some(fields::name(raw)?).filter(|it| !it.is_empty()),
            "prompt" => {
                let prompt = fields::scalar(raw)?;
                if prompt.len() > limits::QUESTION_BYTES {
                    return Err(format!(
                        "over the limit of {} KiB",
                        limits::QUESTION_BYTES / 1024
                    ));
                }
                self.prompt = Some(prompt);
            }
            "rounds" => {
                let rounds = fields::retries(raw)
                    .ok()
                    .filter(|it| (1..=MOST_ROUNDS).contains(it));
                self.rounds =
                    rounds.ok_or(format!("expected a whole number from 1 to {MOST_ROUNDS}"))?;
            }
            _ => return Err(EXPECTED.to_owned()),
        }
        Ok(())
    }
}

impl Verdict {
    /// The notes come first, so that a model has given its reasons when it decides.
    pub(crate) fn schema() -> Value {
        let properties = json!({"notes": {"type": "string"}, "approve": {"type": "boolean"}});
        json!({"type": "object", "properties": properties, "required": ["approve"]})
    }

    pub(crate) fn parse(result: &str) -> Result<Self, String> {
        if result.len() > limits::INLINE_RESULT_BYTES {
            let most = limits::INLINE_RESULT_BYTES / 1024;
            return Err(format!("the verdict is over the limit of {most} KiB"));
        }
        let json = Some(schema::unfenced(result).trim()).filter(|it| it.starts_with('{'));
        let verdict = json.and_then(|json| serde_json::from_str::<Self>(json).ok());
        let verdict =
            verdict.ok_or(r#"the verdict isn't {"approve": true or false, "notes": "…"}"#)?;
        Ok(Self {
            notes: gate::unmarked(&verdict.notes).trim().to_owned(),
            ..verdict
        })
    }
}

impl Task {
    pub(crate) fn is_review(&self) -> bool {
        self.review_of.is_some()
    }

    /// Whether its result is in, and has a reviewer to pass before it counts.
    pub(crate) fn awaits_review(&self) -> bool {
        self.review.is_some()
            && self.state == State::Waiting
            && !self.edited
            && self.document.get("result").is_some()
            && self.resume.as_ref().is_none_or(|it| it.question.is_none())
    }

    /// A hash of the work and of who is to judge it how. A verdict counts only while this is unchanged.
    pub(crate) fn review_subject(&self) -> String {
        let last = self.attempts.last();
        let attempt = last.map(|it| (&it.token, it.code.as_ref().map(|work| &work.commit)));
        let review = self
            .review
            .as_ref()
            .map(|it| (&it.kind, &it.agent, &it.prompt));
        let mut subject = json!([self.id, self.spec, self.field("result"), attempt, review]);
        subject.sort_all_objects();
        ids::digest(&subject.to_string(), 16)
    }

    /// The notes with which people have sent it back since it last passed, each as a line of a list.
    pub(crate) fn notes_of_people(&self) -> Vec<String> {
        let gates = self
            .attempts
            .iter()
            .rev()
            .filter_map(|it| it.gate.as_deref());
        let open =
            gates.take_while(|gate| gate.verdict != Some(CommitAction::Approved.to_string()));
        let mut notes =
            Vec::from_iter(open.filter_map(|gate| Some(format!("- {}", gate.note.as_ref()?))));
        let correction = self.text(CORRECTION).map(|note| format!("- {note}"));
        notes.extend(correction.filter(|note| !notes.contains(note)));
        notes.reverse();
        notes
    }

    /// The round that judges the waiting result, if it has begun.
    pub(crate) fn current_round(&self) -> Option<&Round> {
        let last = self
            .rounds
            .last()
            .filter(|last| !last.sent_back && self.awaits_review());
        last.filter(|last| last.subject == self.review_subject())
    }
}
