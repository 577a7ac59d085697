//! `gitcrew mcp`

#[derive(clap::Args)]
pub(in crate::cli) struct Args {}

pub(super) async fn run(_: Args, _: &crate::cli::context::Context) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
