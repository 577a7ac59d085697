//! How far each of the architect's loops may go.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::format::text;

/// The task field that holds the limits. It is not part of the task's `spec`, so raising a
/// limit keeps the checkpoint.
pub(crate) const FIELD: &str = "limits";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) questions: usize,
    pub(crate) drafts: usize,
    pub(crate) builds: usize,
    /// The timeout for one run of the generated code, not counting its waits for the model.
    pub(crate) seconds: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            questions: 6,
            drafts: 5,
            builds: 4,
            seconds: 30,
        }
    }
}

impl Limits {
    pub(crate) fn parse(field: Option<Value>) -> Result<Self, String> {
        let read = field.map_or(Ok(Self::default()), serde_json::from_value);
        let why = |error: serde_json::Error| text::without_type_names(&error.to_string());
        read.map_err(|error| format!("`{FIELD}`: {}", why(error)))?
            .checked()
    }

    pub(crate) fn checked(self) -> Result<Self, String> {
        let within = |name, value, range: RangeInclusive<usize>| match range.contains(&value) {
            true => Ok(()),
            false => Err(format!(
                "the limit on {name} must be from {} to {}",
                range.start(),
                range.end()
            )),
        };
        within("questions", self.questions, 0..=30)?;
        // The first draft is never final, so at least two are needed.
        within("drafts", self.drafts, 2..=20)?;
        within("builds", self.builds, 1..=20)?;
        within("seconds", self.seconds, 1..=300)?;
        Ok(self)
    }
}
