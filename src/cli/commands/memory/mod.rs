//! `gitcrew memory`

mod search;

use anyhow::Result;

use crate::cli::context::Context;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Search every task, result, error and event in the history
    Search(search::Args),
    /// Build this machine's search index afresh
    Rebuild(search::Rebuild),
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    match args.command {
        Command::Search(args) => search::run(args, context).await,
        Command::Rebuild(_) => search::rebuild(context).await,
    }
}
