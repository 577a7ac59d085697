//! The record of building an agent from an idea: all that has been asked, drafted, run and rated.

pub(crate) mod describe;
mod limits;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::format::{path, text};
pub(crate) use limits::{FIELD as LIMITS, Limits};

/// The record's file name, in the checkpoint and beside the delivered files.
pub(crate) const RECORD: &str = "record.json";
const VERSION: u32 = 1;
/// The longest name for a design. The name must also fit in an agent's id, with a number after it.
const NAME_BYTES: usize = 48;

/// A stored format, like all the types below: fields may be added, with defaults. A record only ever grows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    pub(crate) interview: Vec<Exchange>,
    pub(crate) idea: Option<Idea>,
    pub(crate) drafts: Vec<Draft>,
    pub(crate) builds: Vec<Build>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub(crate) question: String,
    pub(crate) answer: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Idea {
    pub(crate) goal: String,
    pub(crate) input: String,
    pub(crate) output: String,
    #[serde(default)]
    pub(crate) constraints: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub(crate) design: Design,
    /// The model's reply to the design's prompt and sample input.
    pub(crate) result: Option<String>,
    pub(crate) verdict: Option<Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Design {
    pub(crate) name: String,
    pub(crate) scope: String,
    pub(crate) prompt: String,
    pub(crate) arguments: Vec<Argument>,
    /// Whether the model considers this design final.
    pub(crate) finished: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Argument {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) sample: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Build {
    pub(crate) code: String,
    pub(crate) notes: String,
    pub(crate) tests: Vec<Case>,
    /// One run for each test, up to the first run that fails.
    #[serde(default)]
    pub(crate) runs: Vec<Trial>,
    pub(crate) rating: Option<Rating>,
    pub(crate) verdict: Option<Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Case {
    pub(crate) input: String,
    /// What a good answer is like, in words.
    pub(crate) expect: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) exit_code: Option<i32>,
    pub(crate) model_calls: u32,
    /// Why the run fails whatever its rating, worded to follow "it", as in "printed nothing".
    pub(crate) fault: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rating {
    /// From 1 to 10.
    pub(crate) rating: f64,
    pub(crate) follows_instructions: bool,
    pub(crate) notes: String,
    pub(crate) remake: bool,
}

/// A person's decision on a draft or a build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Awaited,
    Approved,
    Rejected(String),
}

/// The task's result. The files are paths in the queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub(crate) agent: String,
    pub(crate) file: String,
    pub(crate) tests: String,
    pub(crate) role: String,
    pub(crate) record: String,
    /// Why the agent's role isn't under `agents/`, if hiring it failed.
    pub(crate) not_hired: Option<String>,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            version: VERSION,
            interview: Vec::new(),
            idea: None,
            drafts: Vec::new(),
            builds: Vec::new(),
        }
    }
}

impl Record {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        match serde_json::from_slice::<Self>(bytes) {
            Ok(record) if record.version <= VERSION => Ok(record),
            Ok(_) => Err(format!(
                "{RECORD} is from a later gitcrew; upgrade this one"
            )),
            Err(error) => Err(format!("{RECORD} can't be read: {error}")),
        }
    }

    /// The latest draft's design. Once there are builds, this is the approved design.
    pub(crate) fn design(&self) -> Option<&Design> {
        self.drafts.last().map(|draft| &draft.design)
    }
}

impl Design {
    /// What the agent would get on stdin: the one argument as it is, or several as a JSON object.
    pub(crate) fn sample(&self) -> String {
        match self.arguments.as_slice() {
            [only] => only.sample.clone(),
            all => {
                let pair = |it: &Argument| (it.name.clone(), it.sample.clone());
                format!("{:#}", Value::from_iter(all.iter().map(pair)))
            }
        }
    }

    /// The design's name as a file stem that is valid on any system. It is capitalised, so that the file
    /// shadows no module of Python's standard library.
    pub(crate) fn stem(&self) -> String {
        let words = self.name.trim_end_matches(".py");
        let words = words.split(|c: char| !c.is_alphanumeric());
        let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
        let mut name = text::head(&name, NAME_BYTES)
            .trim_end_matches('_')
            .to_owned();
        if let Some(first) = name.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        match name.as_str() {
            "" => "Agent".to_owned(),
            name if !path::is_portable(name) => format!("{name}_Agent"),
            _ => name,
        }
    }
}

impl Build {
    /// The number of the test that failed, counted from 1, and how it failed.
    pub(crate) fn fault(&self) -> Option<(usize, &str)> {
        Some((self.runs.len(), self.runs.last()?.fault.as_deref()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_a_safe_file() {
        for (name, stem) in [
            ("Tea Namer", "Tea_Namer"),
            ("../../etc/passwd; rm -rf $HOME", "Etc_passwd_rm_rf_HOME"),
            ("json.py", "Json"),
            ("con", "Con_Agent"),
            ("会议 纪要", "会议_纪要"),
            ("--🍵--", "Agent"),
            (&"é".repeat(99), &"é".repeat(24)),
        ] {
            let design = Design {
                name: name.to_owned(),
                scope: String::new(),
                prompt: String::new(),
                arguments: Vec::new(),
                finished: false,
            };
            assert_eq!(design.stem(), stem);
        }
    }
}
