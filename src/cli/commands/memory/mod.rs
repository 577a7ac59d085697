//! `gitcrew memory`

mod patterns;
mod preferences;
mod search;

use anyhow::Result;

use crate::cli::context::Context;
use crate::cli::output;
use crate::format::text;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew memory search 选题
  gitcrew memory preferences
  gitcrew memory prefer copy tone \"No exclamation marks\"
  gitcrew memory patterns \"a product video\"")]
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
    /// List what the agents have learnt of your tastes, each one's strongest first
    #[command(alias = "list")]
    Preferences(preferences::List),
    /// Add a preference at a confidence of 0.6, or raise one by 0.1
    #[command(aliases = ["add", "reinforce"])]
    Prefer(preferences::Feed),
    /// Lower a preference's confidence by 0.1
    Weaken(preferences::Feed),
    /// Set a preference's confidence
    Set(preferences::Set),
    /// Remove a preference
    Forget(preferences::Target),
    /// List the flows that were learnt from completed runs and plans
    Patterns(patterns::List),
    /// Print one of those as a flow file, or forget it
    Pattern(patterns::One),
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    match args.command {
        Command::Search(args) => search::run(args, context).await,
        Command::Rebuild(_) => search::rebuild(context).await,
        Command::Preferences(args) => preferences::list(args, context).await,
        Command::Prefer(args) => preferences::feed(args, false, context).await,
        Command::Weaken(args) => preferences::feed(args, true, context).await,
        Command::Set(args) => preferences::set(args, context).await,
        Command::Forget(args) => preferences::forget(args, context).await,
        Command::Patterns(args) => patterns::list(args, context).await,
        Command::Pattern(args) => patterns::one(args, context).await,
    }
}

fn warn(warnings: &[String]) {
    for warning in warnings {
        output::note(&format!("warning: {}", text::one_line(warning)));
    }
}
