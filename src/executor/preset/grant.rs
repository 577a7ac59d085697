//! What the operator gives a coding agent: its program, variables, login and settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::catalogue::{Keys, Preset};
use super::claude::SUBSCRIPTION_TOKEN;
use super::login::Login;
use super::route::variables_of;
use crate::config::ExecutorConfig;
use crate::config::computer::{ComputerConfig, Kind, check_variables};
use crate::format::secrets::Secrets;

/// Passed on to a program that has the whole network: without them, some machines reach no service at all.
const PROXIES: [&str; 6] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

pub(super) struct Grant {
    pub(super) preset: &'static Preset,
    pub(super) model: Option<String>,
    /// A name, or a full path.
    pub(super) program: String,
    /// The worker's `PATH`.
    pub(super) path: String,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) mounts: Vec<PathBuf>,
    pub(super) settings: Option<Vec<u8>>,
    pub(super) bare: bool,
    pub(super) login: Option<Login>,
    /// The first part of `PROVIDER/MODEL`, for a program that has many providers.
    pub(super) provider: Option<String>,
    pub(super) base_url: Option<String>,
    pub(super) key_env: Option<String>,
    /// The variables that the gateway stands in for.
    pub(super) routed: Vec<String>,
    pub(super) is_sandboxed: bool,
    /// Names a setting outside `variables` and `args` that shows the sandbox a secret.
    pub(super) shown_secret: Option<String>,
    /// Whether the program can reach any host by itself.
    pub(super) has_hosts: bool,
    /// Whether the operator lets the program hold real secrets.
    pub(super) lends: bool,
    pub(super) provider_tools: bool,
}

impl Grant {
    pub(super) fn new(
        config: &ExecutorConfig,
        computer: &ComputerConfig,
        worker: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        let (preset, cli) = (
            Preset::named(config.preset.as_deref().unwrap_or_default())?,
            &config.cli,
        );
        let get = |name: &str| worker.get(name).filter(|value| !value.trim().is_empty());
        let home = get("HOME").map(Path::new);
        if cli.bare && preset.name != "claude" {
            return Err(format!(
                "`bare` under [cli] is for the claude preset, not {}: remove it",
                preset.name
            ));
        }
        if let Some(name) = cli.pass.iter().find(|name| get(name).is_none()) {
            return Err(format!(
                "`pass` under [cli] names {name}, which isn't set: export it, or put it in the --env-file"
            ));
        }

        if config
            .key_env
            .as_ref()
            .is_some_and(|name| get(name).is_none())
        {
            // The value isn't repeated, since it may be the key itself.
            return Err("`key_env` must be the name of a variable that holds the key, and no variable of that name is set: export it, or put it in the --env-file".to_owned());
        }
        if preset.name == "acp" && cli.program.is_none() {
            return Err("the acp preset needs the agent's command: set `program` and `args` under [cli], such as program = \"opencode\" and args = [\"acp\"]".to_owned());
        }

        let (provider, mut routed, others) = match preset.keys {
            Keys::Named { routed, others } => (
                None,
                routed.iter().map(ToString::to_string).collect(),
                others,
            ),
            Keys::OfProvider => {
                let provider = provider(preset, config.model.as_deref())?;
                let others: &[&str] = if provider == "azure" {
                    &["AZURE_RESOURCE_NAME", "AZURE_API_VERSION"]
                } else {
                    &[]
                };
                (Some(provider), variables_of(provider).concat(), others)
            }
        };
        routed.extend(config.key_env.clone());
        let names = routed
            .iter()
            .chain(&cli.pass)
            .map(String::as_str)
            .chain(others.iter().copied());
        let proxies = PROXIES.into_iter().filter(|_| computer.network);
        let mut env: BTreeMap<_, _> = (names.chain(proxies))
            .filter_map(|name| Some((name.to_owned(), get(name)?.clone())))
            .collect();
        env.extend(cli.env.clone());
        check_variables(&env).map_err(|why| format!("under [cli], {why}"))?;

        let login = preset.login.as_ref().filter(|_| !cli.bare);
        let login = login.and_then(|login| {
            let folder = get(login.variable).map(PathBuf::from);
            let folder = folder.or_else(|| Some(home?.join(login.folder)))?;
            Some(Login {
                original: folder.join(login.file),
                copy: login.file,
                entry: login.entry.or(provider).map(str::to_owned),
                token_url: get("CODEX_REFRESH_TOKEN_URL_OVERRIDE")
                    .filter(|_| preset.name == "codex")
                    .cloned(),
            })
        });
        let shown = cli.mounts.iter().chain(&computer.read_only);
        let shown_login = shown
            .filter_map(|path| full("", path, home).ok())
            .find(|path| {
                let file = login
                    .as_ref()
                    .and_then(|login| login.original.canonicalize().ok());
                file.zip(path.canonicalize().ok())
                    .is_some_and(|(file, path)| file.starts_with(path))
            });
        let is_key = |(name, value): &(&String, &String)| {
            Secrets::keys_among([(*name, *value)]).scrub(value) != **value
        };
        let shown_secret = match (shown_login, computer.env.iter().find(is_key)) {
            (Some(path), _) => Some(format!(
                "{}, which is under `mounts` or `read_only`,",
                path.display()
            )),
            (_, Some((name, _))) => Some(format!("{name} under [computer] `env`")),
            _ => None,
        };
        let program = match cli.program.as_deref().unwrap_or(preset.name) {
            path if path.contains('/') => full("program", path.as_ref(), home)?,
            name => name.into(),
        };
        let mounts = cli.mounts.iter().map(|path| {
            let path = full("mounts", path, home)?;
            let found = path.metadata().map(|_| path.clone());
            found.map_err(|error| unreadable("mounts", &path, &error))
        });
        let settings = cli.settings.as_ref().map(|path| {
            let path = full("settings", path, home)?;
            std::fs::read(&path).map_err(|error| unreadable("settings", &path, &error))
        });
        Ok(Self {
            preset,
            model: config.model.clone(),
            program: program.display().to_string(),
            path: get("PATH").cloned().unwrap_or_default(),
            args: cli.args.clone(),
            mounts: mounts.collect::<Result<_, _>>()?,
            settings: settings.transpose()?,
            bare: cli.bare,
            env,
            login,
            provider: provider.map(str::to_owned),
            base_url: config.base_url.clone(),
            key_env: config.key_env.clone(),
            routed,
            shown_secret,
            is_sandboxed: computer.kind != Kind::Folder,
            has_hosts: computer.network || !computer.allow_hosts.is_empty(),
            lends: cli.lend_secrets || computer.kind == Kind::Folder,
            provider_tools: cli.provider_tools || computer.network,
        })
    }

    /// What messages call the program.
    pub(super) fn name(&self) -> &str {
        match self.preset.name {
            "acp" => self.program.rsplit('/').next().unwrap_or_default(),
            name => name,
        }
    }

    /// Whether the program works on a subscription: it has such a login, and no key that it might use instead.
    pub(super) fn is_flat_rate(&self) -> bool {
        let is_key = |name: &String| {
            name != SUBSCRIPTION_TOKEN
                && ["KEY", "TOKEN", "CREDENTIALS", "CLAUDE_CODE_USE_", "VERTEX"]
                    .iter()
                    .any(|part| name.contains(part))
        };
        let has_subscription = self.env.contains_key(SUBSCRIPTION_TOKEN)
            || self.login.as_ref().is_some_and(Login::is_subscription);
        has_subscription && self.key_env.is_none() && !self.env.keys().any(is_key)
    }

    /// The operator's settings file for the program, or nothing.
    pub(super) fn settings_text(&self) -> String {
        let bytes = self.settings.as_deref().unwrap_or_default();
        encoding_rs::UTF_8.decode(bytes).0.into_owned()
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        let variables = self.env.iter();
        let variables = variables
            .filter(|(name, value)| is_secret(name, value) || self.key_env.as_ref() == Some(name));
        let login = self.login.iter().flat_map(Login::secrets);
        let variables = variables.map(|(_, value)| value.clone());
        let url = self
            .base_url
            .iter()
            .filter_map(|url| reqwest::Url::parse(url).ok());
        variables
            .chain(login)
            .chain(url.flat_map(|url| crate::http::credentials(&url)))
            .collect()
    }
}

fn provider<'a>(preset: &Preset, model: Option<&'a str>) -> Result<&'a str, String> {
    let provider = model.and_then(|model| Some(model.split_once('/')?.0));
    provider.filter(|name| !name.is_empty()).ok_or_else(|| {
        format!(
            "the {} preset needs --model PROVIDER/NAME, so that it gets only that provider's key",
            preset.name
        )
    })
}

pub(super) fn is_secret(name: &String, value: &String) -> bool {
    let mut secrets = Secrets::default();
    secrets.add_variables([(name, value)]);
    secrets.add_url(value);
    secrets.scrub(value) != *value
}

/// Expands `~`, and refuses a relative path, whose meaning would depend on where the worker was started.
fn full(key: &str, path: &Path, home: Option<&Path>) -> Result<PathBuf, String> {
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => Ok(home.join(rest)),
        _ if path.is_absolute() => Ok(path.to_owned()),
        _ => Err(format!(
            "`{key}` under [cli] has {}: give a full path, or one that starts with ~/",
            path.display()
        )),
    }
}

fn unreadable(key: &str, path: &Path, error: &std::io::Error) -> String {
    let path = path.display();
    format!("`{key}` under [cli] names {path}, which can't be read: {error}")
}
