//! Coding agents as executors: runs one in the agent's computer, and reads what it reports.

mod acp;
mod aider;
pub(crate) mod catalogue;
mod claude;
mod codex;
mod gemini;
mod grant;
mod lending;
mod login;
mod opencode;
mod own;
mod program;
mod prompt;
mod report;
mod route;
mod session;
#[cfg(test)]
mod tests;
mod upstream;
mod usage_meter;

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::brief;
use super::reply::Check;
use super::workspace::{Workspace, WorkspaceExecutor};
use crate::attempt::{Attempt, Failure, Trouble};
use crate::computer::{Broken, Run, WorkDir};
use crate::config::ExecutorConfig;
use crate::config::computer::ComputerConfig;
use crate::format::text;
use crate::format::usage::{Money, Price, Usage};
use crate::gateway::Refusals;
use crate::llm::Listing;
use crate::process::End;
use crate::rules::policy::budget::Tariff;
use crate::rules::policy::route::Cure;
use grant::Grant;
use report::{Ending, Report};
use route::{Provider, Route, Unrouted};
use session::{Request, Session, UNUSED};
use upstream::{Halt, Payer, Upstream};
use usage_meter::UsageMeter;

const SAVE_EVERY: Duration = Duration::from_secs(60);
/// The worker enforces a task's timeout, which stands still while a call waits for money or for its turn.
const NO_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);
const PROBE_TIME: Duration = Duration::from_secs(120);
/// The timeout for asking the program's version, and for cleaning up after it.
const CHORE_TIME: Duration = Duration::from_secs(30);
/// How many possibly billed runs may pause the worker before one fails the attempt. A pause spends no
/// attempt, so a task that always ends in one would be billed for ever.
const FREE_PAUSES: u32 = 3;
/// The checkpoint part that counts those pauses, so that all workers share the count.
const PAUSES: &str = "preset-pauses";

pub(crate) struct PresetExecutor {
    grant: Grant,
    price: Option<Price>,
    /// The price of its model in the built-in table.
    listed: Option<Price>,
    is_flat_rate: bool,
    /// Whether the program is lent its credentials, so that only its own reports say what it spends.
    is_lent: bool,
}

impl PresetExecutor {
    /// Checks `config`'s `preset`, `model`, `price` and `cli` against the worker's environment.
    pub(crate) fn new(
        config: &ExecutorConfig,
        computer: &ComputerConfig,
        env: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        let grant = Grant::new(config, computer, env)?;
        let route = match grant.route() {
            Err(Unrouted::Invalid(why)) => return Err(why),
            route => route,
        };
        let is_lent = matches!(route, Ok(None));
        Ok(Self {
            is_lent,
            is_flat_rate: grant.is_flat_rate(),
            listed: listing(&grant, is_lent).map(|it| it.price),
            grant,
            price: config.price,
        })
    }

    pub(crate) fn name(&self) -> &'static str {
        self.grant.preset.name
    }

    /// The program's name, as its operator would type it.
    pub(crate) fn program(&self) -> &str {
        self.grant.name()
    }

    /// `None` if the program chooses.
    pub(crate) fn model(&self) -> Option<&str> {
        self.grant.model.as_deref()
    }

    /// The same for every executor that runs this program on this model with these credentials.
    pub(crate) fn id(&self) -> String {
        let given = format!(
            "{:?}",
            (
                &self.grant.program,
                self.model(),
                &self.grant.env,
                &self.grant.base_url
            )
        );
        crate::format::ids::digest(&given, 16)
    }

    pub(crate) fn tariff(&self) -> Tariff {
        Tariff {
            model: self.model().unwrap_or(self.name()).to_owned(),
            price: self.price,
            listed: self.listed,
            is_local: false,
            is_flat_rate: self.is_flat_rate,
            cost_comes_last: self.is_lent && self.grant.preset.caps_itself,
        }
    }

    /// The credentials that the program is given, to be scrubbed from whatever leaves the process.
    pub(crate) fn secrets(&self) -> Vec<String> {
        self.grant.secrets()
    }

    /// Tries the program with one tiny prompt, which is billed. Returns its version and answer,
    /// or what to fix.
    pub(crate) async fn probe(&self, work_dir: &WorkDir) -> Result<String, String> {
        let request = Request {
            prompt: prompt::PROBE,
            is_checkout: false,
            inputs: None,
            cap: None,
            deadline: PROBE_TIME,
        };
        let route = self
            .route()
            .map_err(|why| format!("{}: {why}", self.grant.name()))?;
        let tried = async {
            let mut session = Session::open(&self.grant, route.as_ref(), work_dir)?;
            let asked = Run {
                deadline: CHORE_TIME,
                ..session.command(&request, None, Some("--version"))?
            };
            let version = work_dir.run(asked, pending()).await?;
            let mut upstream = route
                .as_ref()
                .map(|route| Upstream::new(&self.grant, route, None));
            let output =
                Box::pin(session.run(&request, upstream.as_mut(), |_| false, pending())).await?;
            let ending = session.ending(&output, upstream.as_mut(), Timestamp::now());
            let refused = Refusals::notice(&Vec::from_iter(session.refused.iter().cloned()));
            Ok((
                version,
                ending,
                session.report.tokens,
                upstream.map(|it| it.calls),
                refused,
            ))
        };
        let (version, ending, tokens, calls, refused) = tried.await.map_err(|Broken(why)| why)?;
        let said = String::from_utf8_lossy(&version.stdout);
        let is_number = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
        let number = said.split_whitespace().find(is_number);
        let number = number.filter(|_| version.end == End::Exited(0));
        let short = |words: &str| text::one_line(text::head(words, 40));
        let program = number.map_or(self.grant.name().to_owned(), |number| {
            format!("{} {}", self.grant.name(), short(number))
        });
        let why = match ending {
            Some(Ending::Answer(_)) if calls == Some(0) => {
                format!("{}: {UNUSED}", self.grant.name())
            }
            Some(Ending::Answer(answer)) => {
                let mut said = format!("{program} answered \"{}\"", short(&answer));
                let tokens = tokens.input.saturating_add(tokens.output);
                if tokens > 0 {
                    said += &format!(", for {tokens} tokens");
                }
                said += &match &route {
                    Some(route) => format!(
                        ", through the gateway to {}",
                        route.base.origin().ascii_serialization()
                    ),
                    None => ", and holds its credentials itself".to_owned(),
                };
                said.extend(refused.map(|notice| format!("; {notice}")));
                return Ok(said);
            }
            Some(
                Ending::Failed(why)
                | Ending::Paused(why, _)
                | Ending::Denied(why, _)
                | Ending::Refused(why),
            ) => why,
            Some(Ending::OverBudget) => format!("{}: it went over its own cap", self.grant.name()),
            None => {
                let unused = Some(UNUSED.to_owned()).filter(|_| calls == Some(0));
                let clues = String::from_iter(
                    refused
                        .into_iter()
                        .chain(unused)
                        .map(|clue| format!("; {clue}")),
                );
                format!(
                    "{}: no answer in {}{clues}",
                    self.grant.name(),
                    text::span(PROBE_TIME)
                )
            }
        };
        let why = text::one_line(&why.replacen(self.grant.name(), &program, 1));
        Err(format!("{why} (it used {})", self.credentials()))
    }

    fn route(&self) -> Result<Option<Route>, String> {
        self.grant.route().map_err(|unrouted| match unrouted {
            Unrouted::NoKey(how) => format!("it has no login and no key: {how}"),
            Unrouted::Unable { why, .. } | Unrouted::Invalid(why) => why,
        })
    }

    /// Lists the credentials that a run gets, since the operator may have logged in where a run can't see it.
    fn credentials(&self) -> String {
        let login = self.grant.login.iter();
        let files = login.filter(|login| !login.secrets().is_empty());
        let files = files.map(|login| login.original.display().to_string());
        let given: Vec<_> = files.chain(self.grant.env.keys().cloned()).collect();
        if given.is_empty() {
            "no login and no key: log in with it, or set its key".to_owned()
        } else {
            given.join(", ")
        }
    }

    /// Runs the program once. Returns how the run ended, and whether it may have cost anything.
    async fn run(
        &self,
        attempt: &Attempt,
        workspace: &Workspace,
    ) -> Result<(Ending, bool), Failure> {
        let (task, work_dir, preset) = (attempt.task(), &workspace.work_dir, self.grant.preset);
        let broken = |Broken(why)| Failure::not_now(why);
        let prompt = prompt::build(&brief::of(attempt, false).await?, &workspace.briefing);
        let tariff = self.tariff();
        let route = match self.route() {
            Ok(route) => route,
            Err(why) => {
                return Ok((
                    Ending::Denied(format!("{}: {why}", preset.name), Cure::Settings),
                    false,
                ));
            }
        };
        if let Some((name, _)) = attempt
            .snapshot
            .settings()
            .limits
            .rate(&tariff.model)
            .filter(|_| route.is_none())
        {
            let why = format!(
                "{} makes its own requests outside the gateway, so it can't keep to the rate of {name} under `limits` in gitcrew.json; remove that limit, or use another model",
                preset.name
            );
            let trouble = Trouble {
                is_up: Some(false),
                ..Trouble::of_service(Cure::Settings, None)
            };
            return Err(Failure::trouble(why, trouble));
        }
        let price = attempt.uses(&tariff);
        attempt.afford().await?;
        let mut session = Session::open(&self.grant, route.as_ref(), work_dir).map_err(broken)?;
        let mut upstream = route
            .as_ref()
            .map(|route| Upstream::new(&self.grant, route, Some(Payer::new(attempt, price))));
        // The gateway counts each call itself, so the program's own figures matter only without it.
        let mut usage_meter = route
            .is_none()
            .then(|| UsageMeter::open(attempt, price, self.listed, preset.caps_itself));
        let used_before = attempt.used();
        let has_inputs = work_dir
            .files()
            .is_ok_and(|files| files.is_dir(workspace.inputs));
        let request = Request {
            prompt: &prompt,
            is_checkout: task.code.is_some(),
            inputs: has_inputs.then_some(workspace.inputs),
            cap: usage_meter.as_ref().and_then(|it| it.cap),
            deadline: NO_DEADLINE,
        };
        let mut unaffordable = None;
        let watch = |report: &mut Report| {
            match &mut usage_meter {
                Some(usage_meter) => {
                    unaffordable = usage_meter.take(report).or(unaffordable.take())
                }
                None => report
                    .entries
                    .drain(..)
                    .for_each(|entry| attempt.note(entry)),
            }
            unaffordable.is_some()
        };
        let output = tokio::select! {
            output = Box::pin(session.run(&request, upstream.as_mut(), watch, attempt.cancelled())) => output,
            never = keep_saving(attempt, workspace) => match never {},
        };
        let now = attempt.queue.clock().calendar();
        let mut ending = output.map(|output| session.ending(&output, upstream.as_mut(), now));
        let has_answered = matches!(ending, Ok(Some(Ending::Answer(_))));
        let report = &mut session.report;
        let is_paid = if let Some(usage_meter) = usage_meter {
            // If the computer broke before the program started, nothing was spent.
            report.is_whole |= ending.is_err() && !report.has_started;
            usage_meter.close(report);
            if has_answered && !report.has_tokens() && !report.is_known() {
                attempt.report_unseen();
            }
            report.has_tokens() || !report.is_known()
        } else {
            report
                .entries
                .drain(..)
                .for_each(|entry| attempt.note(entry));
            // An answer that no model was seen to give may be an error's text, and whatever it cost wasn't counted.
            if has_answered && upstream.is_some_and(|upstream| upstream.calls == 0) {
                ending = Ok(Some(Ending::Denied(
                    format!("{}: {UNUSED}", self.grant.name()),
                    Cure::Settings,
                )));
            }
            let used = attempt.used().less(&used_before);
            // Where the gateway had to guess a price, the program's own figure counts if it is higher.
            if used.estimated_usd.0 > 0 {
                let estimated_usd = Money(report.usd.0.saturating_sub(used.money().0));
                attempt.report(Usage {
                    estimated_usd,
                    ..Usage::default()
                });
            }
            used != Usage::default()
        };
        if let Some(Halt::Unaffordable(failure)) = session.halt.take() {
            unaffordable = Some(failure);
        }
        drop(session);

        if !preset.litter.is_empty() {
            let argv = ["rm", "-rf", "--"].iter().chain(preset.litter);
            let tidy = Run {
                argv: argv.map(ToString::to_string).collect(),
                deadline: CHORE_TIME,
                ..Run::default()
            };
            // Ignore errors: a leftover cache is no reason to lose paid work.
            let _ = work_dir.run(tidy, pending()).await;
        }
        match ending.map_err(broken)? {
            Some(ending) => Ok((ending, is_paid)),
            None => Err(unaffordable
                .unwrap_or_else(|| Failure::new(format!("{} was stopped", preset.name)))),
        }
    }
}

#[async_trait]
impl WorkspaceExecutor for PresetExecutor {
    async fn work(&self, attempt: &Attempt, workspace: &Workspace) -> Result<String, Failure> {
        let (why, cure, until, counts) = match self.run(attempt, workspace).await? {
            (Ending::Answer(answer), _) => {
                let schema = attempt
                    .task()
                    .field("schema")
                    .filter(|_| attempt.task().schema().is_some());
                let fits = schema.and_then(|schema| Check::schema(&schema).ok());
                return Ok(fits
                    .and_then(|it| it.accept(&answer).ok())
                    .unwrap_or(answer));
            }
            (Ending::Failed(why), _) => return Err(Failure::new(why)),
            (Ending::OverBudget, _) => return Err(Failure::over_budget()),
            (Ending::Paused(why, until), is_paid) => (why, Some(Cure::Time), until, is_paid),
            (Ending::Denied(why, cure), is_paid) => (why, Some(cure), None, is_paid),
            (Ending::Refused(why), _) => (why, None, None, true),
        };
        if counts && !count_pause(attempt).await? {
            return Err(Failure::new(format!(
                "{why} (after {FREE_PAUSES} pauses that spent no attempt)"
            )));
        }
        let now = attempt.queue.clock().calendar();
        let wait = until.and_then(|until| now.duration_until(until).try_into().ok());
        let is_up = cure.filter(|it| *it != Cure::Time).map(|_| false);
        Err(Failure::trouble(why, Trouble { cure, wait, is_up }))
    }
}

/// The table's entry for the model that a coding agent is told to use.
fn listing(grant: &Grant, is_lent: bool) -> Option<Listing> {
    let model = grant.model.as_deref()?;
    match grant.preset.name {
        "codex" => Listing::find("openai", model),
        "gemini" => Listing::find("google", model),
        // Outside the gateway, Claude Code says what it cost.
        "claude" if is_lent => None,
        "claude" => Listing::find("anthropic", model),
        _ => {
            let (provider, model) = model.split_once('/')?;
            Listing::find(
                Provider::named(provider).map_or(provider, |it| it.listed_as),
                model,
            )
        }
    }
}

/// Saves the files periodically, so that a crash loses little. The workspace saves them once more at the end.
async fn keep_saving(attempt: &Attempt, workspace: &Workspace) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(SAVE_EVERY).await;
        let saved = async {
            let mut checkpoint = attempt.saved().await?;
            workspace.save(&mut checkpoint).await?;
            attempt.save(checkpoint).map_err(Failure::new)
        };
        if let Err(why) = saved.await {
            tracing::warn!("{}'s files weren't saved: {why}", attempt.task().id);
        }
    }
}

/// Counts a pause, and returns whether it is within `FREE_PAUSES`. If not, the count starts again.
async fn count_pause(attempt: &Attempt) -> Result<bool, Failure> {
    let mut checkpoint = attempt.saved().await.map_err(Failure::reading)?;
    let saved = checkpoint.get(PAUSES).map(serde_json::from_slice::<u32>);
    let before = saved.and_then(Result::ok).unwrap_or(0);
    let after = if before < FREE_PAUSES { before + 1 } else { 0 };
    checkpoint.set(PAUSES, after.to_string().into_bytes());
    Ok(attempt.save(checkpoint).is_ok() && after > 0)
}
