//! Finds a model's files, and refuses one that can't run before its weights are fetched.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Progress;
use super::hub::Repo;
use super::llama::Config;
use super::template::Template;
use crate::llm::SetupError;

const WEIGHTS: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

pub(super) enum Source {
    Folder(PathBuf),
    Hub(Box<Repo>),
}

/// Everything that loading needs, on the local disk.
pub(super) struct Files {
    pub(super) config: Config,
    pub(super) template: Template,
    pub(super) tokenizer: PathBuf,
    pub(super) weights: Vec<PathBuf>,
}

impl Files {
    pub(super) async fn gather(
        source: &Source,
        progress: Progress<'_>,
    ) -> Result<Files, SetupError> {
        let config = read_json(&source.require("config.json", progress).await?)?;
        let config = llama_config(config).map_err(|why| {
            SetupError(format!(
                "{source} {why}. Serve it with llama-server or Ollama instead"
            ))
        })?;
        let template = Template::recognise(&chat_template(source, progress).await?).ok_or_else(|| {
            SetupError(format!(
                "{source} has no chat template of a supported kind (ChatML, Llama 3 or Zephyr). \
                 Choose an instruction-tuned model, or serve it with llama-server or Ollama"
            ))
        })?;
        let tokenizer = source.require("tokenizer.json", progress).await?;
        Ok(Files {
            config,
            template,
            tokenizer,
            weights: weights(source, progress).await?,
        })
    }
}

fn llama_config(mut json: Value) -> Result<Config, String> {
    if json["model_type"] != "llama" {
        let name = json["architectures"][0]
            .as_str()
            .or(json["model_type"].as_str());
        let name = name.unwrap_or("unnamed");
        return Err(format!(
            "has the {name} architecture, and only Llama runs embedded"
        ));
    }
    // Ignoring these would make the model write nonsense.
    if let Some(bias) = ["attention_bias", "mlp_bias"]
        .into_iter()
        .find(|key| json[key] == true)
    {
        return Err(format!("uses `{bias}`, which the embedded Llama lacks"));
    }
    // Newer configs gather the rotary settings under one key.
    if let Some(rope) = json
        .get("rope_parameters")
        .filter(|rope| rope.is_object())
        .cloned()
    {
        json["rope_theta"] = rope["rope_theta"].clone();
        if rope["rope_type"] != "default" {
            json["rope_scaling"] = rope;
        }
    }
    serde_json::from_value(json)
        .map_err(|error| format!("has a config.json that the embedded Llama can't use: {error}"))
}

async fn chat_template(source: &Source, progress: Progress<'_>) -> Result<String, SetupError> {
    let config = read_json(&source.require("tokenizer_config.json", progress).await?)?;
    match &config["chat_template"] {
        Value::Null => match source.find("chat_template.jinja", progress).await? {
            Some(path) => read(&path),
            None => Ok(String::new()),
        },
        // One template or a named list: only the markers in it matter.
        template => Ok(template.to_string()),
    }
}

async fn weights(source: &Source, progress: Progress<'_>) -> Result<Vec<PathBuf>, SetupError> {
    // Asking the hub for the single file of a cached, sharded model would need the network.
    let sharded = source.local(SHARD_INDEX).is_some() && source.local(WEIGHTS).is_none();
    if !sharded && let Some(path) = source.find(WEIGHTS, progress).await? {
        return Ok(vec![path]);
    }
    let index = source.find(SHARD_INDEX, progress).await?;
    let index = read_json(&index.ok_or_else(|| source.lacks(WEIGHTS))?)?;
    let shards = index["weight_map"]
        .as_object()
        .into_iter()
        .flat_map(|map| map.values());
    let mut paths = Vec::new();
    for shard in shards.filter_map(Value::as_str).collect::<BTreeSet<_>>() {
        if !super::hub::is_plain_name(shard) {
            return Err(SetupError(format!(
                "{source} lists `{shard}`, which is not a file name"
            )));
        }
        paths.push(source.require(shard, progress).await?);
    }
    Ok(paths)
}

impl Source {
    fn local(&self, file: &str) -> Option<PathBuf> {
        match self {
            Source::Folder(folder) => Some(folder.join(file)).filter(|path| path.is_file()),
            Source::Hub(repo) => repo.cached(file),
        }
    }

    async fn find(
        &self,
        file: &str,
        progress: Progress<'_>,
    ) -> Result<Option<PathBuf>, SetupError> {
        match self {
            Source::Folder(_) => Ok(self.local(file)),
            Source::Hub(repo) => repo.fetch(file, progress).await,
        }
    }

    async fn require(&self, file: &str, progress: Progress<'_>) -> Result<PathBuf, SetupError> {
        self.find(file, progress)
            .await?
            .ok_or_else(|| self.lacks(file))
    }

    fn lacks(&self, file: &str) -> SetupError {
        SetupError(match self {
            Source::Hub(repo) if repo.offline => format!(
                "{file} of {self} is not in the cache, and HF_HUB_OFFLINE forbids downloading it"
            ),
            _ => {
                format!("{self} has no {file}: check the name, and that it is a safetensors model")
            }
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Folder(folder) => folder.display().fmt(f),
            Source::Hub(repo) => repo.name.fmt(f),
        }
    }
}

fn read(path: &Path) -> Result<String, SetupError> {
    std::fs::read_to_string(path)
        .map_err(|error| SetupError(format!("can't read {}: {error}", path.display())))
}

fn read_json(path: &Path) -> Result<Value, SetupError> {
    serde_json::from_str(&read(path)?).map_err(|error| {
        SetupError(format!(
            "{} is not JSON ({error}): delete or replace it",
            path.display()
        ))
    })
}
