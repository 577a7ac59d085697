//! `gitcrew completions`

#[derive(clap::Args)]
pub(in crate::cli) struct Args {}

pub(super) fn run(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
