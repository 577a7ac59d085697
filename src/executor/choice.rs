//! Chooses an attempt's model: its task's discipline's, else its role's, else the executor's default.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use super::router::{Engine, Engines};
use crate::attempt::Attempt;
use crate::format::role::Role;
use crate::format::sync::lock;
use crate::format::{fields, text};

/// The limit on distinct warnings. They quote text that anyone who can push controls, so the set is bounded.
const MOST_SAID: usize = 200;

/// One of the operator's executors, with a copy of it for each granted model that it can use.
#[derive(Clone)]
pub(crate) struct Choice {
    pub(crate) own: Arc<Engine>,
    /// By the name under `[models]`, in lower case.
    pub(crate) models: BTreeMap<String, Arc<Engine>>,
    pub(crate) disciplines: BTreeMap<String, Arc<Engine>>,
}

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
        let discipline = task.document.get("discipline");
        let discipline = discipline.and_then(|raw| fields::name(raw).ok());
        let engine = discipline
            .filter(|discipline| !discipline.is_empty())
            .and_then(|discipline| choice.for_discipline(&discipline.to_lowercase(), &self.said))
            .or_else(|| choice.for_role(role?, &self.said))
            .unwrap_or(&choice.own);
        if let Some(role) = role {
            review_skills(engine, role, &self.said);
        }
        Some(engine)
    }
}

impl Choice {
    fn for_discipline(&self, discipline: &str, said: &Said) -> Option<&Engine> {
        let engine = self.disciplines.get(discipline);
        // A command reads the discipline from its task's file, and has no model to change.
        if engine.is_none() && !matches!(*self.own, Engine::Command(_)) {
            said.once(format!(
                "[disciplines] in worker.toml has no \"{}\" for {}, so such tasks run on their agent's usual model",
                text::head(discipline, 80),
                self.own.label()
            ));
        }
        engine.map(AsRef::as_ref)
    }

    /// A role may name a granted model by its key in `worker.toml`, or by its real name with or
    /// without the provider.
    fn for_role(&self, role: &Role, said: &Said) -> Option<&Engine> {
        let asked = role.model.as_ref()?;
        let lower = asked.to_lowercase();
        let is_it = |engine: &&Arc<Engine>| {
            let name = engine.label().to_lowercase();
            name == lower || name.split_once('/').is_some_and(|(_, bare)| bare == lower)
        };
        let all = self.models.values().chain(self.disciplines.values());
        let engine = (self.models.get(&lower))
            .or(self.disciplines.get(&lower))
            .or_else(|| std::iter::once(&self.own).chain(all).find(is_it));
        if engine.is_none() {
            said.once(format!(
                "{}'s role asks for the model {}, which isn't granted under [models] in worker.toml, so {} is used",
                role.name,
                text::head(asked, 200),
                self.own.label()
            ));
        }
        engine.map(AsRef::as_ref)
    }
}

impl Engine {
    /// Its model's name, if it has one.
    fn label(&self) -> &str {
        match self {
            Self::Model(executor) => executor.0.model.name(),
            Self::Agent(executor) => executor.model.model.name(),
            Self::Preset(preset) => preset.model().unwrap_or(preset.name()),
            Self::Command(_) => "the worker's command",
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
        Engine::Preset(_) | Engine::Command(_) => said.once(format!(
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
