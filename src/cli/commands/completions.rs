//! `gitcrew completions`

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::{Cli, output};

#[derive(clap::Args)]
#[command(after_help = "\
The script knows this version's commands and flags, so load it at the shell's start.

Examples:
  eval \"$(gitcrew completions bash)\"     In ~/.bashrc
  eval \"$(gitcrew completions zsh)\"      In ~/.zshrc, after compinit
  gitcrew completions fish | source      In ~/.config/fish/config.fish")]
pub(in crate::cli) struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics on a closed pipe, so it doesn't get stdout itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gitcrew", &mut script);
    output::bytes(&script);
    Ok(())
}
