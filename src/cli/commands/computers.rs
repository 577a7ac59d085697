//! `gitcrew computers`

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::context::Context;
use crate::cli::engine::{self, Environment};
use crate::cli::output::{self, Table};
use crate::ops;

#[derive(clap::Args)]
#[command(after_help = "\
An agent gets a computer on each machine where it has used tools. Only a running podman container
has an address.

Examples:
  gitcrew computers
  gitcrew computers --config worker.toml")]
pub(in crate::cli) struct Args {
    /// The worker's TOML file, if its computers are containers or on an ssh host
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let config = engine::read_config(args.config.as_deref())?;
    let (queue, env) = (context.open().await?, Environment::read(None)?.all);
    let computers = ops::computers::list(&queue, &config, &env).await?;
    if context.json {
        output::json(&computers);
    } else if computers.is_empty() {
        output::note("No agent has a computer on this machine yet.");
    } else {
        let mut table = Table::new(&["agent", "alias", "container", "address", "home"]);
        for computer in computers {
            let place = computer.place;
            table.row([
                place.agent,
                computer.alias.unwrap_or_default(),
                place.container.unwrap_or_default(),
                place.address.unwrap_or_default(),
                (place.home.unwrap_or_default().display()).to_string(),
            ]);
        }
        table.print();
    }
    Ok(())
}
