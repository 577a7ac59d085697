//! Chooses an attempt's model: its task's discipline's, else its role's, else the executor's default.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::router::{Engine, Engines};
use crate::attempt::Attempt;
use crate::format::role::Role;
use crate::format::sync::lock;
use crate::format::text;
use crate::rules::policy::route::{self, Labelled, Menu};

/// The limit on distinct warnings. They quote text that anyone who can push controls, so the set is bounded.
const MOST_SAID: usize = 200;

/// One of the operator's executors, with a copy of it for each granted model that it can use.
pub(crate) type Choice = Menu<Arc<Engine>>;

/// The warnings that one version of the settings has given.
#[derive(Clone, Default)]
pub(crate) struct Said(Arc<Mutex<HashSet<String>>>);

impl Engines {
    /// The executor for the task's type, set up with the model for this attempt (see [`Engine::model`]). If
    /// the task or role asks for something that isn't granted, a warning is logged once.
    pub(crate) fn for_attempt(&self, attempt: &Attempt) -> Option<&Engine> {
        let task = attempt.task();
        let own = task.kind.as_ref().and_then(|kind| self.by_type.get(kind));
        let choice = own.or(self.usual.as_ref())?;
        let role = attempt.snapshot.team.role(attempt.agent());
        let discipline = route::discipline(task);
        review_wishes(choice, discipline.as_deref(), role, &self.said);
        let engine = match choice.claimed_fallback(task) {
            Some((_, engine)) => engine,
            None => choice.first_choice(discipline.as_deref(), role),
        };
        if let Some(role) = role {
            review_skills(engine, role, &self.said);
        }
        Some(engine)
    }
}

fn review_wishes(choice: &Choice, discipline: Option<&str>, role: Option<&Role>, said: &Said) {
    if let Some(discipline) = discipline {
        if choice.disciplines.contains_key(discipline) {
            return;
        }
        // A command reads the discipline from its task's file, and has no model to change.
        if !matches!(*choice.own, Engine::Command(_) | Engine::Program(_)) {
            said.once(format!(
                "[disciplines] in worker.toml has no \"{}\" for {}, so such tasks run on their agent's usual model",
                text::head(discipline, 80),
                choice.own.label()
            ));
        }
    }
    if let Some(role) = role
        && let Some(asked) = role
            .model
            .as_ref()
            .filter(|it| choice.asked_for(it).is_none())
    {
        said.once(format!(
            "{}'s role asks for the model {}, which isn't granted under [models] in worker.toml, so {} is used",
            role.name,
            text::head(asked, 200),
            choice.own.label()
        ));
    }
}

impl Labelled for Arc<Engine> {
    fn label(&self) -> &str {
        match &**self {
            Engine::Model(executor) => executor.0.model.name(),
            Engine::Agent(executor) => executor.model.model.name(),
            Engine::Preset(preset) => preset.model().unwrap_or(preset.name()),
            Engine::Command(_) => "the worker's command",
            Engine::Program(_) => "the worker's program",
        }
    }
}

fn review_skills(engine: &Engine, role: &Role, said: &Said) {
    if let Engine::Agent(agent) = engine {
        for unknown in role
            .without
            .iter()
            .filter(|it| !agent.grant.knows(role, it))
        {
            let unknown = text::head(unknown, 80);
            said.once(format!(
                "`without` in {}'s role takes nothing away with `{unknown}`: there is no such tool",
                role.name
            ));
        }
    }
    let (name, Some(skills)) = (&role.name, &role.skills) else {
        return;
    };
    match engine {
        Engine::Agent(agent) => {
            for skill in skills {
                if let Some(why) = agent.grant.withholds(role, skill) {
                    let skill = text::head(skill, 80);
                    said.once(format!("{name} goes without its skill `{skill}`: {why}"));
                }
            }
        }
        Engine::Model(_) if skills.is_empty() => {}
        Engine::Model(_) => said.once(format!(
            "{name} goes without its skills ({}): this worker has no --tools",
            text::abridge(&skills.join(", "), 200)
        )),
        Engine::Preset(_) | Engine::Command(_) | Engine::Program(_) => said.once(format!(
            "{name}'s `skills` neither give nor take away any tool of a command or a coding agent"
        )),
    }
}

impl Said {
    fn once(&self, warning: String) {
        let mut said = lock(&self.0);
        if said.len() < MOST_SAID && !said.contains(&warning) {
            tracing::warn!("{warning}");
            said.insert(warning);
        }
    }
}
