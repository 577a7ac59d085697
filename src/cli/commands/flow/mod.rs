//! `gitcrew flow`

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::context::Context;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {}

pub(super) async fn run(_args: Args, _context: &Context) -> Result<ExitCode> {
    Ok(ExitCode::SUCCESS)
}
