//! The process's environment variables, merged with those of an env file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow};

use crate::cli::context;
use crate::config;
use crate::format::limits;
use crate::format::secrets::Secrets;

pub(super) type Variables = BTreeMap<String, String>;

pub(in crate::cli) struct Environment {
    pub(in crate::cli) all: Variables,
    /// The variables that the env file adds to the process's environment.
    pub(super) added: Variables,
    /// The env file's raw content.
    pub(super) bytes: Vec<u8>,
    /// The secrets in both the environment and the env file, including values that are overridden.
    pub(super) secrets: Secrets,
}

impl Environment {
    pub(in crate::cli) fn read(file: Option<&Path>) -> Result<Self> {
        let text = |(name, value): (OsString, OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let mut all: Variables = std::env::vars_os().filter_map(text).collect();
        let (mut added, mut bytes) = (Variables::new(), Vec::new());
        if let Some(file) = file {
            bytes = context::read(file, limits::TASK_BYTES)?;
            added = config::parse_env_file(&bytes)
                .map_err(|flaw| anyhow!("{}, {flaw}", file.display()))?;
        }
        let mut secrets = Secrets::default();
        secrets.add_environment(all.iter().chain(&added));
        added.retain(|name, _| all.get(name).is_none_or(String::is_empty));
        all.extend(added.clone());
        Ok(Self {
            all,
            added,
            bytes,
            secrets,
        })
    }
}
