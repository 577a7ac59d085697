//! Where the operator wants notifications: `[notify]` in `worker.toml`, and `GITCREW_NOTIFY`.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail};

use super::environment::{Environment, Variables};
use super::read_config;
use crate::cli::logging;
use crate::config::WorkerConfig;
use crate::config::notify::TargetConfig;
use crate::notifier::Target;

/// A URL, the path of a `worker.toml`, or [`OFF`].
pub(in crate::cli) const VARIABLE: &str = "GITCREW_NOTIFY";
pub(in crate::cli) const OFF: &str = "off";

/// The notification targets of a command that runs no worker. `config` may be the default.
pub(in crate::cli) fn of_command(config: &WorkerConfig) -> Result<Vec<Target>> {
    let environment = Environment::read(config.env_file.as_deref())?.all;
    match is_off(&environment) {
        true => Ok(Vec::new()),
        false => read(config, &environment),
    }
}

pub(super) fn is_off(environment: &Variables) -> bool {
    (environment.get(VARIABLE)).is_some_and(|value| value.trim().eq_ignore_ascii_case(OFF))
}

/// The targets in `config`, followed by those of [`VARIABLE`], without duplicate URLs.
pub(super) fn read(config: &WorkerConfig, environment: &Variables) -> Result<Vec<Target>> {
    let mut targets = in_tables(config, environment)?;
    for target in in_variable(environment)? {
        if !targets.iter().any(|known| known.has_url_of(&target)) {
            targets.push(target);
        }
    }
    (targets.iter()).for_each(|target| logging::hide(target.secrets()));
    Ok(targets)
}

fn in_tables(config: &WorkerConfig, environment: &Variables) -> Result<Vec<Target>> {
    let mut targets: Vec<Target> = Vec::new();
    for (name, table) in &config.notify {
        let target =
            target(name, table, environment).with_context(|| format!("[notify.{name}]"))?;
        if let Some(twin) = targets.iter().find(|known| known.has_url_of(&target)) {
            bail!(
                "[notify.{name}] has the URL of [notify.{}]; make them one",
                twin.name
            );
        }
        targets.push(target);
    }
    Ok(targets)
}

fn in_variable(environment: &Variables) -> Result<Vec<Target>> {
    let value = environment.get(VARIABLE).map_or("", |value| value.trim());
    if value.is_empty() || is_off(environment) {
        return Ok(Vec::new());
    }
    if value.contains("://") {
        let table = TargetConfig {
            url_env: Some(VARIABLE.to_owned()),
            ..TargetConfig::default()
        };
        return Ok(vec![target(VARIABLE, &table, environment)?]);
    }
    // The error doesn't quote the value, which may be a secret URL that lacks its scheme.
    if !Path::new(value).is_file() {
        bail!(
            "{VARIABLE} must be a URL that starts with https:// or http://, the path of a worker.toml, or {OFF}"
        );
    }
    let in_file = || {
        let config = read_config(Some(Path::new(value)))?;
        if config.notify.is_empty() {
            bail!("{value} has no [notify.NAME] table");
        }
        let mut own = Environment::read(config.env_file.as_deref())?.all;
        let set = environment.iter().filter(|(_, value)| !value.is_empty());
        own.extend(set.map(|(name, value)| (name.clone(), value.clone())));
        in_tables(&config, &own)
    };
    in_file().context(VARIABLE)
}

fn target(name: &str, table: &TargetConfig, environment: &Variables) -> Result<Target> {
    Target::new(name, table, environment).map_err(|why| anyhow!(why))
}
