//! The games on a real model. `.ci/run` installs what these need and sets their variables.

mod embedded;
pub(crate) mod llama;

use std::time::Duration;

/// Long enough for a small model on two busy cores, perhaps after a download.
const GAME_PATIENCE: Duration = Duration::from_secs(900);

fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}, as .ci/run does"))
}
