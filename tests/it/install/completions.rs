//! `gitcrew completions`

use crate::support::{Process, World, assert_has};

#[test]
fn every_shell_gets_the_commands_and_their_flags() {
    let world = World::bare();
    for shell in ["bash", "ZSH", "fish", "elvish", "powershell"] {
        let script = world.out(&format!("completions {shell}"));
        assert_has(script, &["gitcrew", "approve", "env-file"]);
    }
    world.cli("completions csh").fails(2, "bash");
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_flags_and_values() {
    let world = World::bare();
    let script = r#"eval "$("$0" completions bash)"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _gitcrew gitcrew "${*: -1}" "${*: -2:1}"
        echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("gitcrew appr", "approve"),
        ("gitcrew work --dr", "--drain"),
        ("gitcrew flow ru", "run"),
        ("gitcrew list --state bl", "blocked"),
        ("gitcrew flow list --state dr", "draft"),
        ("gitcrew work --preset co", "codex"),
        ("gitcrew send --priority cr", "critical"),
        ("gitcrew memory search --kind er", "error"),
        ("gitcrew init --game ci", "city"),
        ("gitcrew schema pre", "preferences"),
    ] {
        let mut bash = world.program("bash");
        bash.args(["-c", script, env!("CARGO_BIN_EXE_gitcrew")]);
        let ran = Process::start(bash.args(typed.split(' '))).wait().ok();
        assert_eq!(ran.stdout.trim(), offered, "{typed}");
    }
}
