//! Hands a script and its arguments to a computer's shell, as the first line of its stdin.
//!
//! This keeps secrets and a model's text off command lines, and away from login shells.

use crate::format::text::shell_quoted;

/// Runs the first line of its input, and leaves the rest unread.
pub(super) const BOOT: [&str; 4] = ["/bin/sh", "-c", "read -r line && eval \"$line\"", "sh"];

/// The line that makes [`BOOT`] run `script` with `args`, which must not contain a NUL.
pub(super) fn line(script: &str, args: &[impl AsRef<str>]) -> Vec<u8> {
    let word = |text: &str| shell_quoted(text).replace('\n', "'\"$newline\"'");
    // The shell reads a byte at a time, so comments are left out.
    let is_code = |line: &&str| !line.starts_with('#');
    let code: Vec<_> = script.lines().map(str::trim).filter(is_code).collect();
    let args: Vec<_> = args.iter().map(|arg| word(arg.as_ref())).collect();
    let (args, code) = (args.join(" "), word(&code.join("\n")));
    // A new shell's IFS is a space, a tab and a newline.
    format!("newline=${{IFS#??}}; set -- {args}; eval {code}\n").into_bytes()
}
