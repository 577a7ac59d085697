//! Tools for preferences, history and patterns. `rules::features::memory` controls access.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kit::{Kit, ToolError, parse};
use super::{episodes, specs};
use crate::attempt::Attempt;
use crate::format::checkpoint::Effect;
use crate::format::memory::Feedback;
use crate::format::memory::preference::{self, Taste};
use crate::format::text;
use crate::llm::ToolSpec;
use crate::rules::features::memory::{patterns, preferences};

/// The limit for one task, so that a model in a loop can't crowd out what people have said.
const MOST_RECORDS: u64 = 10;
const RECALLED: usize = 20;

pub(super) struct MemoryKit<'a> {
    attempt: &'a Attempt,
    recorded: u64,
}

/// List what is known of the tastes of the people you work for, the surest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Recall {
    /// A colleague's name, if you may delegate. Your own by default.
    agent: Option<String>,
    /// Only those of this category.
    category: Option<String>,
}

/// Remember a lasting taste that a person has shown, for later tasks. Recording the same words again
/// makes it surer. Write a dislike as its own preference, such as "no emoji".
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Record {
    /// The colleague who should heed it, if you may delegate. You by default.
    agent: Option<String>,
    /// A word or two, such as tone or length.
    category: String,
    /// What is preferred, in one sentence.
    value: String,
    /// The person's own words.
    evidence: Option<String>,
    /// True if they have gone against a preference that is already recorded.
    weaken: Option<bool>,
}

/// Find sequences of steps that have worked for similar requests.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Find {
    request: String,
}

impl<'a> MemoryKit<'a> {
    pub(super) fn new(attempt: &'a Attempt, saved: &Value) -> Self {
        Self {
            attempt,
            recorded: saved["recorded"].as_u64().unwrap_or(0),
        }
    }

    fn recall(&self, Recall { agent, category }: Recall) -> Result<String, String> {
        let category = text::one_line(&category.unwrap_or_default()).to_lowercase();
        let is_wanted = |taste: &Taste| taste.category.to_lowercase().contains(&category);
        let mut lines = self.lines(&agent.unwrap_or_default(), is_wanted)?;
        match lines.len() {
            0 => lines.push("[no preferences]".to_owned()),
            1..=RECALLED => {}
            all => {
                lines.truncate(RECALLED);
                lines.push(format!("[and {} weaker ones]", all - RECALLED));
            }
        }
        Ok(lines.join("\n"))
    }

    fn record(&mut self, record: Record) -> Result<String, String> {
        if self.recorded >= MOST_RECORDS {
            return Err(format!(
                "this task has recorded its limit of {MOST_RECORDS} preferences"
            ));
        }
        let (agent, id) = (
            record.agent.unwrap_or_default(),
            Taste::new(&record.category, &record.value)?.id(),
        );
        // Scrub before truncating, since a cut could leave half of a secret.
        let evidence = (self.attempt.secrets).scrub(&record.evidence.unwrap_or_default());
        self.attempt.act(Effect::Prefer(Feedback {
            agent: agent.clone(),
            category: record.category,
            value: record.value,
            evidence: text::abridge(&evidence, preference::EVIDENCE_BYTES),
            is_against: record.weaken.unwrap_or(false),
        }))?;
        self.recorded += 1;
        let now = self.lines(&agent, |taste| taste.id() == id)?;
        Ok(format!("recorded\n{}", now.concat()).trim_end().to_owned())
    }

    /// One line for each wanted preference of `agent`, strongest first, counting this attempt's own feedback.
    fn lines(
        &self,
        agent: &str,
        is_wanted: impl Fn(&Taste) -> bool,
    ) -> Result<Vec<String>, String> {
        let (view, now) = (self.attempt.view(), self.attempt.queue.clock().calendar());
        let all = preferences::reach(&view, self.attempt.agent(), agent)
            .and_then(|agent| preferences::of(&view, &agent, now))
            .map_err(|refusal| refusal.message)?;
        let wanted = all.iter().filter(|it| is_wanted(&it.preference.taste));
        Ok(wanted.map(preferences::line).collect())
    }

    fn find(&self, Find { request }: Find) -> String {
        match patterns::for_prompt(&self.attempt.queue.snapshot(), &request) {
            found if found.is_empty() => "[no pattern matches]".to_owned(),
            found => found,
        }
    }
}

#[async_trait]
impl Kit for MemoryKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("memory")
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<String, ToolError> {
        match tool {
            "search_memory" => return episodes::search(self.attempt, arguments).await,
            "record_preference" => self.record(parse(arguments)?),
            "find_patterns" => Ok(self.find(parse(arguments)?)),
            _ => self.recall(parse(arguments)?),
        }
        .map_err(ToolError::Model)
    }

    fn state(&self) -> Value {
        json!({"recorded": self.recorded})
    }
}
