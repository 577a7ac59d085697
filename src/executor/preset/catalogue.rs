//! The presets, and what each must say about its program.

use std::path::Path;

use serde_json::Value;

use super::grant::Grant;
use super::report::Reader;
use super::route::{Route, Unrouted};
use super::{acp, aider, claude, codex, gemini, opencode};
use crate::format::text;
use crate::format::usage::Money;

const PRESETS: [&Preset; 6] = [
    &claude::PRESET,
    &codex::PRESET,
    &gemini::PRESET,
    &opencode::PRESET,
    &aider::PRESET,
    &acp::PRESET,
];

pub(crate) fn names() -> [&'static str; 6] {
    PRESETS.map(|preset| preset.name)
}

pub(super) struct Preset {
    /// The preset's name, which is also its usual program's name.
    pub(super) name: &'static str,
    pub(super) keys: Keys,
    pub(super) login: Option<LoginFile>,
    /// The path, within the run's own folder, from which the program reads its user settings.
    pub(super) settings: &'static str,
    /// The subfolder of the run's own folder whose log files are followed for what stdout doesn't report.
    pub(super) logs: Option<&'static str>,
    /// What the program leaves in the working directory that isn't part of the work.
    pub(super) litter: &'static [&'static str],
    /// Whether the program reports its cost only at the end, and enforces a cap in dollars itself until then.
    pub(super) caps_itself: bool,
    pub(super) route: fn(&Grant) -> Result<Route, Unrouted>,
    pub(super) invoke: fn(&Occasion<'_>) -> Invocation,
    pub(super) reader: fn() -> Box<dyn Reader>,
}

/// Which of the worker's environment variables the program gets.
pub(super) enum Keys {
    Named {
        /// Keys and addresses, which the gateway stands in for.
        routed: &'static [&'static str],
        others: &'static [&'static str],
    },
    /// The program supports many providers, and gets only the variables of the one in `PROVIDER/MODEL`.
    OfProvider,
}

/// Where the program keeps the operator's login.
pub(super) struct LoginFile {
    /// The environment variable that names the login's folder.
    pub(super) variable: &'static str,
    /// The folder to use when that variable isn't set, relative to the operator's home.
    pub(super) folder: &'static str,
    /// The file's path, relative both to that folder and to the run's own folder.
    pub(super) file: &'static str,
    /// The only entry of the file that a run gets, if the file holds other services' logins too.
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
    /// `None` if the program goes to its provider by itself.
    pub(super) gate: Option<Gate<'a>>,
}

/// The gateway, as a program is told of it. The token is also in the route's variable.
pub(super) struct Gate<'a> {
    pub(super) route: &'a Route,
    /// Stands for the route's base URL.
    pub(super) url: String,
    pub(super) token: &'a str,
    pub(super) provider_tools: bool,
    /// The operator's settings, if they are a JSON object.
    pub(super) settings: Option<Value>,
}

#[derive(Default)]
pub(super) struct Invocation {
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    /// The content of the program's settings file, unless the operator supplies one.
    pub(super) settings: String,
    /// Whether `settings` is the operator's, amended.
    pub(super) has_their_settings: bool,
    /// Placeholders to fill in the operator's `args` and `env`.
    pub(super) fills: Vec<(&'static str, String)>,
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
    /// Starts a command line with `words`, followed by `--model` if a model was chosen.
    pub(super) fn new(words: &str, occasion: &Occasion<'_>) -> Self {
        let mut invocation = Self::default();
        invocation.words(words);
        let model = occasion.model.map(|model| format!("--model={model}"));
        invocation.args.extend(model);
        invocation
    }

    pub(super) fn fill(&self, text: &str) -> String {
        let fills = self.fills.iter();
        fills.fold(text.to_owned(), |text, (name, value)| {
            text.replace(name, value)
        })
    }

    pub(super) fn words(&mut self, words: &str) {
        self.args
            .extend(words.split_whitespace().map(str::to_owned));
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.to_owned(), value.into()));
    }
}
