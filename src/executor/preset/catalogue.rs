//! The presets, and what each must say about its program.

use std::path::Path;

use super::report::Reader;
use super::{aider, claude, codex, gemini, opencode};
use crate::format::text;
use crate::format::usage::Money;

const PRESETS: [&Preset; 5] = [
    &claude::PRESET,
    &codex::PRESET,
    &gemini::PRESET,
    &opencode::PRESET,
    &aider::PRESET,
];

pub(crate) fn names() -> [&'static str; 5] {
    PRESETS.map(|preset| preset.name)
}

pub(super) struct Preset {
    /// Its program's name too.
    pub(super) name: &'static str,
    pub(super) keys: Keys,
    pub(super) login: Option<LoginFile>,
    /// Where in the run's own folder it reads its user's settings.
    pub(super) settings: &'static str,
    /// The folder there whose files tell, as they grow, what stdout doesn't.
    pub(super) logs: Option<&'static str>,
    /// What it leaves in the working folder that is no part of the work.
    pub(super) litter: &'static [&'static str],
    /// Whether it gives its cost only at the end, and keeps to a cap in dollars itself until then.
    pub(super) caps_itself: bool,
    pub(super) invoke: fn(&Occasion<'_>) -> Invocation,
    pub(super) reader: fn() -> Box<dyn Reader>,
}

/// The worker's variables that it gets.
pub(super) enum Keys {
    Named(&'static [&'static str]),
    /// It can use many providers, and gets only those of the one in `PROVIDER/MODEL`.
    OfProvider,
}

/// Where the program keeps the operator's login.
pub(super) struct LoginFile {
    /// The variable that names its folder.
    pub(super) variable: &'static str,
    /// That folder otherwise, from the operator's home.
    pub(super) folder: &'static str,
    /// From that folder, and from the run's own.
    pub(super) file: &'static str,
    /// The one entry that it gets, where the file holds other services' logins too.
    pub(super) entry: Option<&'static str>,
}

/// What one run's command line depends on. None of it is a task's text.
pub(super) struct Occasion<'a> {
    pub(super) model: Option<&'a str>,
    /// The run's own folder, which holds its login, settings and logs.
    pub(super) own: &'a Path,
    pub(super) is_sandboxed: bool,
    pub(super) is_checkout: bool,
    /// The folder of attachments, if there is one.
    pub(super) inputs: Option<&'a str>,
    pub(super) cap: Option<Money>,
    pub(super) bare: bool,
    pub(super) has_login: bool,
    pub(super) has_variable: &'a dyn Fn(&str) -> bool,
}

#[derive(Default)]
pub(super) struct Invocation {
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(&'static str, String)>,
    /// Its settings, unless the operator gave some.
    pub(super) settings: String,
}

impl Preset {
    pub(super) fn named(name: &str) -> Result<&'static Self, String> {
        let wanted = match name.trim().to_lowercase().as_str() {
            "claude-code" => "claude".to_owned(),
            "gemini-cli" => "gemini".to_owned(),
            name => name.to_owned(),
        };
        let found = PRESETS.into_iter().find(|preset| preset.name == wanted);
        found.ok_or_else(|| {
            format!(
                "there is no preset `{}`: choose one of {}",
                text::one_line(text::head(name, 40)),
                names().join(", ")
            )
        })
    }
}

impl Occasion<'_> {
    pub(super) fn path(&self, name: &str) -> String {
        self.own.join(name).display().to_string()
    }
}

impl Invocation {
    /// Starts with these words, and the model if one was chosen.
    pub(super) fn new(words: &str, occasion: &Occasion<'_>) -> Self {
        let mut invocation = Self::default();
        invocation.words(words);
        let model = occasion.model.map(|model| format!("--model={model}"));
        invocation.args.extend(model);
        invocation
    }

    pub(super) fn words(&mut self, words: &str) {
        self.args
            .extend(words.split_whitespace().map(str::to_owned));
    }

    pub(super) fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.env.push((name, value.into()));
    }
}
