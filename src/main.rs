//! The `gitcrew` command.

fn main() -> std::process::ExitCode {
    gitcrew::__main()
}
