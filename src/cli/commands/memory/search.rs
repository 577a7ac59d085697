//! `gitcrew memory search` and `rebuild`

use anyhow::Result;

use crate::cli::context::Context;

#[derive(clap::Args)]
pub(super) struct Args {}

#[derive(clap::Args)]
pub(super) struct Rebuild {}

pub(super) async fn run(_args: Args, _context: &Context) -> Result<()> {
    Ok(())
}

pub(super) async fn rebuild(_context: &Context) -> Result<()> {
    Ok(())
}
