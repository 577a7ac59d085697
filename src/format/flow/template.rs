//! Fills in a flow's templates, on limited fuel. A value is data, and is never read as a template.

use std::collections::{BTreeSet, HashSet};

use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};

use super::{Values, hint};
use crate::format::condition::{self, STEPS};
use crate::format::{limits, text};

/// For all templates of one run together. A unit buys an instruction or 64 bytes, which stops an
/// ordinary mistake at once. Only a container stops every template.
const FUEL: u64 = 500_000;
/// A failed render doesn't report the fuel that it used. So after this many failures on guessed
/// values, templates that use such values are no longer rendered.
const WRONG_GUESSES: usize = 8;
const RUN_ID: &str = "run_id";
const STEP_ID: &str = "step_id";

pub(super) struct Renderer {
    environment: Environment<'static>,
    values: Vec<(String, Value)>,
    fuel: u64,
    wrong_guesses: usize,
    /// The parameters whose values are made up for validation, so that a correct template may fail on them.
    pub(super) guessed: HashSet<String>,
    /// The names that the templates have mentioned so far.
    pub(super) used: HashSet<String>,
}

impl Renderer {
    pub(super) fn new(run: &str, values: &Values) -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        let values = (values.iter())
            .map(|(name, value)| (name.clone(), Value::from(Serde(value))))
            .chain([(RUN_ID.to_owned(), Value::from(run))]);
        Self {
            environment,
            values: values.collect(),
            fuel: FUEL,
            wrong_guesses: 0,
            guessed: HashSet::new(),
            used: HashSet::new(),
        }
    }

    /// The value of a parameter or an id, for a template that is filled in later.
    pub(super) fn constant(&mut self, name: &str, step: &str) -> Option<serde_json::Value> {
        self.used.insert(name.to_owned());
        let known = self.values.iter().find(|(known, _)| known == name);
        match known {
            Some((_, value)) => serde_json::to_value(value).ok(),
            None => (name == STEP_ID).then(|| step.into()),
        }
    }

    /// Whether `name` is a parameter, an id or one of Jinja's own functions.
    pub(super) fn knows(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
            || self.environment.globals().any(|(known, _)| known == name)
    }

    pub(super) fn unknown(&self, name: &str) -> String {
        if name == STEPS {
            return "only `prompt` and `when` can use an earlier step, as in steps.NAME.result"
                .to_owned();
        }
        let (hint, name) = (hint(name, self.names()), text::head(name, 60));
        format!("`{name}` is none of the flow's `parameters`: {hint}")
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.values
            .iter()
            .map(|(name, _)| name.as_str())
            .chain([STEP_ID])
    }

    /// Returns `None` if rendering failed, but possibly only because of a guessed value.
    pub(super) fn render(&mut self, source: &str, step: &str) -> Result<Option<String>, String> {
        self.environment.set_fuel(Some(self.fuel));
        let template = self.environment.template_from_str(source);
        let template = template.map_err(|error| describe(&error))?;
        // This includes names in branches that these values don't take.
        let names = BTreeSet::from_iter(template.undeclared_variables(false));
        if let Some(name) = names.iter().find(|name| !self.knows(name)) {
            return Err(self.unknown(name));
        }
        let is_guess = names.iter().any(|name| self.guessed.contains(name));
        self.used.extend(names);
        if is_guess && self.wrong_guesses == WRONG_GUESSES {
            return Ok(None);
        }

        let step = (STEP_ID.to_owned(), Value::from(step));
        let context = Value::from_pairs(self.values.iter().cloned().chain([step]));
        let rendered = match template.render_captured(context) {
            Ok(rendered) => rendered,
            Err(error) if is_guess && depends_on_values(&error) => {
                self.wrong_guesses += 1;
                return Ok(None);
            }
            Err(error) => return Err(describe(&error)),
        };
        self.fuel = rendered.state().fuel_levels().map_or(0, |(_, left)| left);
        limits::check_size(
            "the filled-in text",
            rendered.output().len(),
            limits::YAML_BYTES,
        )?;
        Ok(Some(rendered.into_output()))
    }
}

/// Whether the templates in `text` do nothing but print variables or their keys, so that they need no container.
pub(crate) fn is_plain(text: &str) -> bool {
    let is_name = |tag: &str| {
        let name = tag.split_once("}}").map(|(name, _)| name.trim());
        let is_word = |word: &str| word.chars().all(|c| c.is_alphanumeric() || c == '_');
        name.is_some_and(|name| name.splitn(4, '.').all(is_word))
    };
    // In JSON, a brace that opens a tag could be written as an escape.
    !text.contains("{%")
        && !text.to_lowercase().contains("\\u007b")
        && !text.contains("\\u0025")
        && text.split("{{").skip(1).all(is_name)
}

/// Refuses a parameter that no template could mention.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_word = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let why = if !is_word {
        "use letters, digits and _, and start with a letter"
    } else if condition::is_keyword(name) || [RUN_ID, STEP_ID].contains(&name) {
        "it has a meaning of its own in templates"
    } else {
        return Ok(());
    };
    let name = text::head(name, 60);
    Err(format!("\"{name}\" can't be a parameter's name: {why}"))
}

fn depends_on_values(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidOperation | ErrorKind::UndefinedError | ErrorKind::CannotUnpack
    )
}

pub(crate) fn describe(error: &Error) -> String {
    let hint = match error.kind() {
        ErrorKind::OutOfFuel => {
            return format!("the flow's templates take more than the limit of {FUEL} operations");
        }
        ErrorKind::SyntaxError => {
            "; put text that holds {{, {% or {# between {% raw %} and {% endraw %}"
        }
        _ => "",
    };
    let line = error.line().filter(|line| *line > 1);
    format!(
        "{}{}{}{hint}",
        error.kind(),
        (error.detail()).map_or(String::new(), |it| format!(": {}", text::head(it, 200))),
        line.map_or(String::new(), |line| format!(", on its line {line}")),
    )
}
