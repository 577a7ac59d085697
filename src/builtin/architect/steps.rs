//! The steps that cost something: what the model is asked in each, and what is kept of its reply.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::Work;
use super::asking::turn;
use super::record::describe::numbered;
use super::record::{Build, Design, Draft, Exchange, Idea, Rating, Verdict};
use super::rules::{self as rules, NextStep};
use crate::attempt::Failure;
use crate::executor::correction::CallError;
use crate::executor::reply::Check;
use crate::format::prompt::render;
use crate::format::text;
use crate::format::transcript::{Entry, Kind};
use crate::llm::{Role, Shape};

const REFERENCE: &str = include_str!("reference.py");
const RESULT_BYTES: usize = 4_000;
/// The size limit for generated code, all of which is shown to a person in the request for approval.
const CODE_BYTES: usize = 24 * 1024;

static SCHEMAS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("schemas.json")).expect("it is tested"));

#[derive(Deserialize)]
struct Clarified {
    question: Option<String>,
    idea: Option<Idea>,
}

impl Work<'_> {
    /// Performs `step`, and returns a summary for the task's history.
    pub(super) async fn take(&mut self, step: &NextStep) -> Result<String, CallError> {
        let design = self.record.design().cloned();
        match (
            step,
            design,
            self.record
                .builds
                .pop_if(|_| matches!(step, NextStep::Run | NextStep::Rate)),
        ) {
            (NextStep::Clarify { may_ask }, ..) => self.clarify(*may_ask).await,
            (NextStep::Draft, ..) => self.draft().await,
            (NextStep::Try, Some(design), _) => self.try_out(&design).await,
            (NextStep::Generate, Some(design), _) => self.generate(&design).await,
            (_, Some(design), Some(mut build)) => {
                let done = match step {
                    NextStep::Run => self.run(&mut build).await,
                    _ => self.rate(&design, &mut build).await,
                };
                self.record.builds.push(build);
                done.map(|done| format!("build {} {done}", self.record.builds.len()))
            }
            _ => Err(Failure::permanent("its record has been tampered with").into()),
        }
    }

    /// Fills in a prompt, which can use all that is known of what the person wants.
    fn prompt(&self, template: &str, more: &[(&str, &str)]) -> String {
        let interview = Vec::from_iter(self.record.interview.iter().map(ToString::to_string));
        let idea = self.record.idea.iter().map(ToString::to_string);
        let known = [
            ("request", &*self.asker.attempt.task().input()),
            ("interview", &interview.join("\n")),
            ("idea", &String::from_iter(idea)),
        ];
        render(template, &[&known, more].concat())
    }

    async fn clarify(&mut self, may_ask: bool) -> Result<String, CallError> {
        let left = self
            .limits
            .questions
            .saturating_sub(self.record.interview.len());
        let (mode, mut schema) = (
            if may_ask { "left" } else { "enough" },
            SCHEMAS["clarify"].clone(),
        );
        if !may_ask {
            schema["properties"]["question"] = serde_json::json!({"type": "null"});
            schema["properties"]["idea"]["type"] = "object".into();
        }
        let asked = self.prompt(
            include_str!("prompts/clarify.md"),
            &[(mode, &text::count(left, "more question"))],
        );
        let letters = |it: &str| {
            it.to_lowercase()
                .replace(|c: char| !c.is_alphanumeric(), "")
        };
        let question =
            |reply: &Clarified| (reply.question.clone()).filter(|it| !letters(it).is_empty());
        let vet = |reply: &Clarified| match (question(reply), &reply.idea) {
            (None, None) => Err("the reply has neither a `question` nor an `idea`".to_owned()),
            (Some(new), _)
                if (self.record.interview.iter())
                    .any(|it| letters(&it.question) == letters(&new)) =>
            {
                Err("that question has been answered already".to_owned())
            }
            _ => Ok(()),
        };
        let reply = (self
            .asker
            .structured("a question or the idea", (asked, &schema), vet))
        .await?;
        match question(&reply) {
            Some(question) => self.record.interview.push(Exchange {
                question: text::one_line(&question),
                answer: None,
            }),
            None => self.record.idea = reply.idea,
        }
        Ok("the idea is clear".to_owned())
    }

    async fn draft(&mut self) -> Result<String, CallError> {
        let (drafts, number) = (&self.record.drafts, self.record.drafts.len() + 1);
        let place = format!("{number} of at most {}", self.limits.drafts);
        let values = [("drafts", &*numbered("Draft", drafts)), ("place", &place)];
        let asked = self.prompt(include_str!("prompts/design.md"), &values);
        let refused = drafts
            .last()
            .filter(|it| matches!(it.verdict, Some(Verdict::Rejected(_))));
        let vet = |new: &Design| {
            let names = Vec::from_iter(new.arguments.iter().map(|it| &it.name));
            if new.prompt.trim().is_empty()
                || new.scope.trim().is_empty()
                || new.sample().trim().is_empty()
            {
                Err("`scope`, `prompt` and each `sample` must say something".to_owned())
            } else if (1..names.len()).any(|at| names[..at].contains(&names[at])) {
                Err("two arguments have the same name".to_owned())
            } else if refused.is_some_and(|it| it.design.to_string() == new.to_string()) {
                Err("that is the very draft which the person rejected".to_owned())
            } else {
                Ok(())
            }
        };
        let design = (self
            .asker
            .structured("a design", (asked, &SCHEMAS["design"]), vet))
        .await?;
        self.record.drafts.push(Draft {
            design,
            result: None,
            verdict: None,
        });
        Ok(format!("draft {number} is written"))
    }

    async fn try_out(&mut self, design: &Design) -> Result<String, CallError> {
        let turns = vec![
            turn(Role::System, &design.prompt),
            turn(Role::User, design.sample()),
        ];
        let result = match self.asker.complete(turns, Shape::Text, None).await {
            Ok(reply) => text::abridge(&reply, RESULT_BYTES),
            Err(CallError::Reply(why)) => format!("(There was no reply: {why})"),
            Err(other) => return Err(other),
        };
        (self.asker.attempt).note(Entry::of_tool(Kind::Result, "trial", &result));
        if let Some(draft) = self.record.drafts.last_mut() {
            draft.result = Some(result);
        }
        Ok(format!("draft {} has been tried", self.record.drafts.len()))
    }

    async fn generate(&mut self, design: &Design) -> Result<String, CallError> {
        let (record, seconds) = (&self.record, self.limits.seconds.to_string());
        let approved = String::from_iter(record.drafts.last().map(ToString::to_string));
        let values = [
            ("design", &*approved),
            ("reference", REFERENCE),
            ("seconds", &seconds),
            ("builds", &numbered("Build", &record.builds)),
            ("code", record.builds.last().map_or("", |it| &it.code)),
        ];
        let asked = self.prompt(include_str!("prompts/generate.md"), &values);
        let vet = |build: &Build| match Check::File.accept(&build.code)?.len() {
            0..=CODE_BYTES => Ok(()),
            _ => Err(format!("the code is over {} KiB", CODE_BYTES / 1024)),
        };
        let mut build = (self
            .asker
            .structured("the code", (asked, &SCHEMAS["generate"]), vet))
        .await?;
        let code = Check::File.accept(&build.code).map_err(CallError::Reply)?;
        // The code that a person reads must be the code that runs, so neutralise what a terminal would hide.
        build.code = text::inert(code.replace("\r\n", "\n").trim()) + "\n";
        build.tests = rules::tests(record, design, build.tests);
        self.record.builds.push(build);
        Ok(format!("build {} is written", self.record.builds.len()))
    }

    async fn run(&self, build: &mut Build) -> Result<String, CallError> {
        let (input, attempt) = (&build.tests[build.runs.len()].input, self.asker.attempt);
        attempt.note(Entry::of_tool(Kind::Call, "agent.py", input));
        let trial = self
            .lab
            .run(self.asker, &build.code, input, self.limits.seconds);
        let mut trial = trial.await?;
        rules::refuse_canned(build, &mut trial);
        attempt.note(match &trial.fault {
            Some(fault) => Entry::of_tool(
                Kind::Error,
                "agent.py",
                format!("it {fault}\n{}", trial.stderr),
            ),
            None => Entry::of_tool(Kind::Result, "agent.py", &trial.stdout),
        });
        build.runs.push(trial);
        Ok(match build.fault() {
            Some(_) => rules::shortcoming(build),
            None => format!("has run test {}", build.runs.len()),
        })
    }

    async fn rate(&self, design: &Design, build: &mut Build) -> Result<String, CallError> {
        let values = [
            ("design", &*design.to_string()),
            ("code", &build.code),
            ("runs", &build.to_string()),
        ];
        let asked = self.prompt(include_str!("prompts/rate.md"), &values);
        let rating = self
            .asker
            .structured("a rating", (asked, &SCHEMAS["rate"]), |_: &Rating| Ok(()));
        build.rating = Some(rating.await?);
        Ok(rules::shortcoming(build))
    }
}
