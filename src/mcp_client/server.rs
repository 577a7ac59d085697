//! One server's settings, checked and with its keys filled in.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use crate::computer::{Mount, Run, WorkDir};
use crate::config::computer::check_variables;
use crate::config::mcp::ServerConfig;
use crate::format::secrets::Secrets;
use crate::format::text;
use crate::http;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const FROM_ROOT: &str = include_str!("from_root.sh");

type Env = BTreeMap<String, String>;

pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(super) allowed: Option<Vec<String>>,
    pub(super) timeout: Duration,
    pub(super) is_legacy: bool,
    pub(super) keys: Vec<String>,
    pub(super) transport: Transport,
}

pub(super) enum Transport {
    Stdio(Program),
    Http(Endpoint),
}

pub(super) struct Program {
    argv: Vec<String>,
    env: Env,
    mounts: Vec<Mount>,
    network: bool,
    /// The server gets keys or network access that the agent's own commands may not have.
    is_privileged: bool,
}

pub(super) struct Endpoint {
    pub(super) url: Url,
    pub(super) headers: HashMap<HeaderName, HeaderValue>,
}

impl Server {
    pub(super) fn new(name: &str, config: &ServerConfig, env: &Env) -> Result<Self, String> {
        let mut keys = Vec::new();
        let transport = match (&config.url, config.command.first()) {
            (None, Some(program)) if !program.trim().is_empty() => {
                Transport::Stdio(Program::new(config, env, &mut keys)?)
            }
            (Some(url), None) => Transport::Http(Endpoint::new(url, config, env, &mut keys)?),
            _ => return Err("give either command = [\"program\", \"argument\"] or url".to_owned()),
        };
        if config.timeout == Some(Duration::ZERO) {
            return Err("timeout must be more than 0".to_owned());
        }
        if config.tools.as_ref().is_some_and(Vec::is_empty) {
            return Err("tools is empty; name some, or leave it out to allow all".to_owned());
        }
        Ok(Self {
            name: name.to_owned(),
            description: text::one_line(text::head(&config.description, 1024)),
            allowed: config.tools.clone(),
            timeout: config.timeout.unwrap_or(DEFAULT_TIMEOUT),
            is_legacy: config.legacy,
            keys,
            transport,
        })
    }

    pub(super) fn allows(&self, tool: &str) -> bool {
        let allowed = self.allowed.as_ref();
        allowed.is_none_or(|allowed| allowed.iter().any(|name| name == tool))
    }

    /// `text` without this server's keys, which its errors and logs are apt to quote.
    pub(super) fn scrub(&self, text: &str) -> String {
        let mut secrets = Secrets::default();
        self.keys.iter().for_each(|key| secrets.add(key));
        secrets.scrub(text)
    }
}

impl Program {
    fn new(config: &ServerConfig, env: &Env, keys: &mut Vec<String>) -> Result<Self, String> {
        if config.key_env.is_some() || !config.header_env.is_empty() {
            return Err("key_env and header_env go with url; a command takes pass_env".to_owned());
        }
        if config.command.iter().any(|word| word.contains('\0')) {
            return Err("command holds a NUL: remove it".to_owned());
        }
        let is_missing = |path: &&std::path::PathBuf| !path.is_absolute() || !path.exists();
        if let Some(path) = config.mounts.iter().find(is_missing) {
            return Err(format!(
                "mounts: {} must be an absolute path that exists",
                path.display()
            ));
        }
        let mut fixed = Secrets::default();
        fixed.add_variables(&config.env);
        let is_key = |value: &&String| fixed.scrub(value) != **value;
        keys.extend(config.env.values().filter(is_key).cloned());
        let mut given = config.env.clone();
        for name in &config.pass_env {
            let value = variable(env, "pass_env", name)?;
            // A path says where a key is, and scrubbing it would garble results.
            keys.extend((!value.starts_with('/')).then(|| value.to_owned()));
            given.insert(name.clone(), value.to_owned());
        }
        check_variables(&given)?;
        let mounts = config.mounts.iter().map(|path| Mount {
            path: path.clone(),
            writable: false,
        });
        Ok(Self {
            argv: config.command.clone(),
            env: given,
            mounts: mounts.collect(),
            network: config.network,
            is_privileged: config.network || !keys.is_empty() || !config.pass_env.is_empty(),
        })
    }

    pub(super) fn at(&self, work_dir: &WorkDir) -> Run {
        let place = |text: &String| {
            let text = text.replace("{work}", work_dir.path());
            text.replace("{home}", work_dir.home())
        };
        let mut argv: Vec<_> = self.argv.iter().map(place).collect();
        let env = self.env.iter();
        let mut env: Env = env
            .map(|(name, text)| (name.clone(), place(text)))
            .collect();
        // npx, python and the like load code from the current folder and the home, where the agent
        // could plant code to run with the server's keys.
        if self.is_privileged && work_dir.is_sandboxed() {
            argv.splice(..0, ["/bin/sh", "-c", FROM_ROOT, "sh"].map(str::to_owned));
            env.entry("HOME".to_owned())
                .or_insert_with(|| "/nonexistent".to_owned());
        }
        Run {
            argv,
            env,
            network: self.network,
            mounts: self.mounts.clone(),
            ..Run::default()
        }
    }
}

impl Endpoint {
    fn new(
        url: &str,
        config: &ServerConfig,
        env: &Env,
        keys: &mut Vec<String>,
    ) -> Result<Self, String> {
        let has_variables = !config.env.is_empty() || !config.pass_env.is_empty();
        if has_variables || config.network || !config.mounts.is_empty() {
            return Err("env, pass_env, mounts and network go with command; \
                 a url takes key_env and header_env"
                .to_owned());
        }
        let url = http::parse_url(url, "url")?;
        keys.extend(http::credentials(&url));
        let mut wanted = Vec::new();
        if let Some(name) = &config.key_env {
            wanted.push((AUTHORIZATION, "Bearer ", "key_env", name));
        }
        for (header, name) in &config.header_env {
            let header = HeaderName::try_from(header.as_str())
                .map_err(|_| format!("header_env: {header:?} can't be the name of a header"))?;
            wanted.push((header, "", "header_env", name));
        }
        let mut headers = HashMap::new();
        for (header, scheme, setting, name) in wanted {
            let key = variable(env, setting, name)?.trim();
            let mut value = HeaderValue::try_from(format!("{scheme}{key}"))
                .map_err(|_| format!("{setting}: the value of {name} can't be sent in a header"))?;
            value.set_sensitive(true);
            if headers.insert(header.clone(), value).is_some() {
                return Err(format!("the header {header} is set twice"));
            }
            // Given `Bearer KEY`, a server may quote `KEY` alone.
            keys.extend(key.rsplit(' ').next().map(str::to_owned));
        }
        Ok(Self { url, headers })
    }
}

fn variable<'a>(env: &'a Env, setting: &str, name: &str) -> Result<&'a str, String> {
    let is_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    match env.get(name) {
        Some(value) if !value.trim().is_empty() => Ok(value),
        _ if name.chars().all(is_name) => Err(format!(
            "{setting} names {name}, which is not set. Set it, or put it in --env-file"
        )),
        // Likely the key itself, which must stay out of logs.
        _ => Err(format!(
            "{setting} takes the name of a variable that is set, not the key itself"
        )),
    }
}
