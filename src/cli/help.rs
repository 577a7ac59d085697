//! The first page of `--help`, which lists the commands under headings.

use clap::Command;

/// Every command, once, with the everyday ones first.
#[rustfmt::skip]
pub(super) const SECTIONS: [(&str, &[&str]); 8] = [
    ("Everyday", &["init", "add", "work", "status", "list", "show", "report", "serve", "play"]),
    ("Backlogs, batches and flows", &["import", "export", "flow", "schedule", "merge"]),
    ("Decide and correct", &["approve", "reject", "answer", "retry", "edit", "cancel", "release", "reset", "rm"]),
    ("Watch and limit", &["wait", "log", "graph", "usage", "budget", "pause", "resume"]),
    ("Teams", &["ask", "send", "inbox", "emit", "hire", "dismiss", "agents", "computers", "memory", "simulate", "architect"]),
    ("Work without a worker", &["claim", "complete", "fail", "mcp"]),
    ("Check and tidy", &["doctor", "check", "verify", "archive", "clean"]),
    ("For your editor and shell", &["schema", "completions"]),
];

/// clap has no headings for subcommands, so their list goes into the template as text.
pub(super) fn grouped(root: Command) -> Command {
    let (header, literal) = (
        root.get_styles().get_header(),
        root.get_styles().get_literal(),
    );
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (heading, names) in SECTIONS {
        template += &format!("\n{header}{heading}:{header:#}\n");
        for name in names {
            let about = root.find_subcommand(name).and_then(Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            template += &format!("  {literal}{name:<11}{literal:#}  {about}\n");
        }
    }
    template += &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    root.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_under_one_heading() {
        let root = crate::cli::Cli::command();
        let mut known = Vec::from_iter(root.get_subcommands().map(Command::get_name));
        let mut listed = SECTIONS.map(|(_, names)| names).concat();
        known.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, known);
    }
}
