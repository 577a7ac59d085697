//! Tests what a worker would use: each model and coding agent, the computer, MCP servers and repositories.

use serde_json::json;

use super::Finding;
use crate::computer::{Broken, Computers, WorkDir};
use crate::executor::brief::Brief;
use crate::executor::meter::Metered;
use crate::executor::router::Engine;
use crate::executor::single_shot::{self, AnswerError};
use crate::executor::workspace::WorkspaceConfig;
use crate::format::settings::Settings;
use crate::format::text;
use crate::format::usage::Billing;
use crate::llm::{self, Conversation, Message, Patience, ToolSpec};
use crate::mcp_client::Catalogue;

const MODEL_FIX: &str =
    "check the model's name, the key and its balance, and --base-url or --china";
const COMPUTER_FIX: &str =
    "see [computer] in worker.toml; its default `kind` needs bubblewrap installed";
/// The agent name under which the computer is tested.
const AGENT: &str = "doctor";

/// Tests the computer. `is_needed` says that work would stop without one; a model can do without a shell.
pub(crate) async fn computer(computers: &Computers, is_needed: bool) -> Finding {
    match computers.probe(AGENT).await {
        Ok(what) => Finding::ok("computer", what),
        Err(Broken(why)) if is_needed || computers.can_run().is_ok() => {
            Finding::failed("computer", why, COMPUTER_FIX)
        }
        Err(Broken(why)) => Finding::warning(
            "computer",
            format!("agents get no shell: {why}"),
            COMPUTER_FIX,
        ),
    }
}

/// Tests an executor with one small paid call, since nothing else reveals an empty balance. Returns
/// `None` for a command, which can be tested only by a task.
pub(crate) async fn engine(engine: &Engine, computers: &Computers) -> Option<Finding> {
    Some(match engine {
        Engine::Command(_) | Engine::Program(_) => return None,
        Engine::Model(executor) => answers(&executor.0).await,
        Engine::Agent(executor) => calls_tools(&executor.model).await,
        Engine::Preset(preset) => {
            let tried = async { preset.probe(&work_dir(computers).await?).await };
            match tried.await {
                Ok(how) => Finding::ok("preset", how),
                Err(why) => Finding::failed(
                    "preset",
                    why,
                    &format!(
                        "check that `{}` runs, is logged in for this user and is within its usage limit, and see `base_url` and [cli] in worker.toml",
                        preset.program()
                    ),
                ),
            }
        }
    })
}

/// The price that counts, or a warning if a budget in dollars rests on a guess.
pub(crate) fn price(metered: &Metered, settings: &Settings) -> Option<Finding> {
    let (name, tariff) = (metered.model.name(), metered.tariff());
    if let Some(warning) = settings.near_miss(name) {
        return Some(Finding::warning(
            "price",
            warning,
            "see `limits` and `prices` there",
        ));
    }
    if let Some(price) = tariff.price(settings) {
        return (!price.is_zero())
            .then(|| Finding::ok("price", format!("{name} costs {price}, as stated")));
    }
    if let Some(listing) = metered.model.listing() {
        let context = listing
            .context_tokens
            .map(|it| format!(", and holds {it} tokens"));
        let (price, date) = (listing.price, listing.date());
        let context = context.unwrap_or_default();
        return Some(Finding::ok(
            "price",
            format!(
                "{name} costs {price}{context} (at peak hours, by the built-in table of {date})"
            ),
        ));
    }
    let is_counted = tariff.billing(settings) == Billing::Billed
        || settings.days.has_any_set()
        || !settings.budget.is_unlimited();
    let fix = "add it to `prices` in gitcrew.json, or set `price` in worker.toml";
    (settings.limits_money() && is_counted).then(|| {
        Finding::warning(
            "price",
            format!("{name} has no price, so budgets count it as dearer than any model, unless its server says what each call cost"),
            fix,
        )
    })
}

pub(crate) async fn mcp(catalogue: &Catalogue, computers: &Computers) -> Vec<Finding> {
    let fix = "check that server under [mcp.servers] in worker.toml; a program runs inside the agent's computer";
    let work_dir = match work_dir(computers).await {
        Ok(work_dir) => work_dir,
        Err(why) => return vec![Finding::failed("mcp", why, COMPUTER_FIX)],
    };
    let finding = |(server, tools): (String, Result<usize, String>)| match tools {
        Ok(tools) => Finding::ok(
            "mcp",
            format!("{server} has {}", text::count(tools, "tool")),
        ),
        Err(why) => Finding::failed("mcp", format!("{server}: {why}"), fix),
    };
    catalogue
        .probe(&work_dir)
        .await
        .into_iter()
        .map(finding)
        .collect()
}

/// Tests each configured repository and check.
pub(crate) async fn code(workspace_config: &WorkspaceConfig) -> Vec<Finding> {
    let finding = |(name, found): (String, Result<String, String>)| match found {
        Ok(what) => Finding::ok("code", format!("{name}: {what}")),
        Err(why) => Finding::failed(
            "code",
            format!("{name}: {why}"),
            "correct that in worker.toml or in the repository: no task that needs it can complete until then",
        ),
    };
    workspace_config
        .probe()
        .await
        .into_iter()
        .map(finding)
        .collect()
}

async fn work_dir(computers: &Computers) -> Result<WorkDir, String> {
    computers.work_dir(AGENT).await.map_err(|broken| broken.0)
}

async fn answers(metered: &Metered) -> Finding {
    let brief = Brief {
        agent: AGENT.to_owned(),
        input: "Reply with the one word OK.".to_owned(),
        attempt: 1,
        ..Brief::default()
    };
    match single_shot::answer(&metered.model, &brief, None).await {
        Ok(_) | Err(AnswerError::Unaffordable(_)) => {
            Finding::ok("model", format!("{} answered", metered.model.name()))
        }
        Err(AnswerError::Worker { reason, .. }) => Finding::failed("model", reason, MODEL_FIX),
        Err(
            AnswerError::Task(error) | AnswerError::Overflow(error) | AnswerError::Unfit(error),
        ) => unusable(error),
    }
}

async fn calls_tools(metered: &Metered) -> Finding {
    let conversation = Conversation {
        system: "You are testing a connection.".to_owned(),
        messages: vec![Message::User("Call the tool ping.".to_owned())],
        media: Vec::new(),
        tools: vec![ToolSpec {
            name: "ping".to_owned(),
            description: "Tests the connection.".to_owned(),
            parameters: json!({"type": "object", "properties": {}}),
        }],
        may_call: true,
        patience: Patience::Usual,
        temperature: None,
    };
    let name = metered.model.name();
    match metered
        .model
        .converse(&conversation, &|_: llm::Spent| {})
        .await
    {
        Ok(said) if said.calls.is_empty() => Finding::warning(
            "model",
            format!("{name} answered, but didn't call the tool that it was asked to"),
            "choose a model that can call tools, and start its server with tool support",
        ),
        Ok(_) => Finding::ok("model", format!("{name} called a tool")),
        Err(llm::ModelError::Worker { reason, .. }) => Finding::failed("model", reason, MODEL_FIX),
        Err(
            llm::ModelError::Task(error)
            | llm::ModelError::Overflow(error)
            | llm::ModelError::Blind(error),
        ) => unusable(error),
    }
}

fn unusable(error: String) -> Finding {
    Finding::warning(
        "model",
        error,
        "the server was reached; raise --max-tokens, or try another model",
    )
}
