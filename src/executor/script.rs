//! Finds a script that `--exec` names by a path from the worker's folder. The command runs in another folder,
//! where it would fail on every task.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::format::text;

/// Programs whose first argument that is no option is a script. A version may follow the name.
const INTERPRETERS: &str = "sh bash dash zsh ksh fish source . python pypy node deno bun tsx ts-node ruby perl \
    php lua Rscript julia java swift elixir tclsh pwsh";
/// Words that the real program follows.
const PREFIXES: &str =
    "exec env nice nohup time timeout command run uv poetry pipenv pdm npx go if then else do ! {";
/// What shells and interpreters say of a file that isn't there, in lower case.
const COMPLAINTS: [&str; 6] = [
    "no such file",
    "not found",
    "can't open",
    "cannot open",
    "could not open",
    "cannot find",
];

/// A word of a shell command, without its quotes.
struct Word {
    text: String,
    place: Range<usize>,
    is_operator: bool,
}

/// Says how to mend `command`, if it would run a script in `started_in` by a relative path. `path` is `$PATH`.
pub(crate) fn refusal(command: &str, started_in: &Path, path: &str) -> Option<String> {
    let is_among = |list: &str, name: &str| list.split_whitespace().any(|it| it == name);
    let is_installed = |name: &str| {
        let is_in = |folder: &str| folder.starts_with('/') && Path::new(folder).join(name).exists();
        !name.contains('/') && path.split(':').any(is_in)
    };
    let (words, mut scripts) = (words(command), Vec::new());
    let (mut wants_program, mut wants_script) = (true, false);
    for (at, word) in words.iter().enumerate() {
        let text = word.text.as_str();
        let before = &words[..at];
        let is_redirected = before
            .last()
            .is_some_and(|it| it.is_operator && it.text.contains(['<', '>']));
        if word.is_operator {
            if !text.contains(['<', '>']) {
                (wants_program, wants_script) = (true, false);
            }
            continue;
        } else if wants_program && ["cd", "pushd"].contains(&text) {
            break;
        } else if is_redirected || !(wants_program || wants_script) {
            continue;
        } else if text.starts_with('-') {
            // After these comes code or a module's name.
            wants_script &= !["-c", "-m", "-"].contains(&text);
            continue;
        } else if is_among(PREFIXES, text)
            || text.contains('=')
            || text.starts_with(|c: char| c.is_ascii_digit()) && !started_in.join(text).exists()
        {
            continue;
        }
        // An earlier part of the command may have made or fetched the file.
        let name = text.rsplit('/').next().unwrap_or(text);
        let is_made = before
            .iter()
            .any(|it| it.is_operator && ["&&", ";", "\n"].contains(&it.text.as_str()))
            && before.iter().any(|it| {
                it.text.ends_with(name)
                    || ["cp", "git", "tar", "unzip", "ln", "make"].contains(&&*it.text)
            });
        let is_theirs =
            is_made || text.starts_with("inputs/") || wants_program && is_installed(text);
        if !is_theirs && local(text, started_in).is_some_and(|it| it.is_file()) {
            scripts.push(word);
        }
        let program = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        wants_script = wants_program && (is_among(INTERPRETERS, program) || text == ".");
        wants_program = false;
    }
    advice(command, &scripts, started_in)
}

/// The same for a command that has run in `folder` and failed, if `stderr` complains of a file that only
/// `started_in` has. This finds what [`refusal`] can't know, such as a script for an unusual interpreter.
pub(super) fn diagnosis(
    command: &str,
    started_in: &Path,
    folder: &Path,
    stderr: &str,
) -> Option<String> {
    let is_missed = |text: &str| {
        stderr.lines().any(|line| {
            let lower = line.to_lowercase();
            line.contains(text.trim_start_matches("./"))
                && COMPLAINTS.iter().any(|it| lower.contains(it))
        })
    };
    let is_misplaced = |text: &str| {
        local(text, started_in).is_some_and(|it| it.is_file()) && !folder.join(text).exists()
    };
    let words = words(command);
    for pair in words.windows(2).filter(|pair| pair[0].text == "-m") {
        let module = pair[1].text.split('.').next().unwrap_or_default();
        let is_unknown = stderr
            .replace('\'', "")
            .contains(&format!("No module named {module}"));
        let is_here = started_in.join(module).is_dir() || is_misplaced(&format!("{module}.py"));
        if is_unknown && is_here {
            return Some(format!(
                "the command runs in a fresh folder, so say where its module is: PYTHONPATH={} {command}",
                quoted(started_in)
            ));
        }
    }
    let is_script = |word: &&Word| {
        let text = word.text.as_str();
        text.contains(['.', '/'])
            && !text.starts_with("inputs/")
            && is_misplaced(text)
            && is_missed(text)
    };
    let scripts = Vec::from_iter(words.iter().filter(is_script));
    advice(command, &scripts, started_in)
}

/// Where `word` leads from `started_in`, if it is a relative path. Links stay, as a virtual environment needs.
fn local(word: &str, started_in: &Path) -> Option<PathBuf> {
    let is_relative = !word.is_empty() && !word.starts_with(['/', '~', '$']);
    is_relative.then(|| started_in.join(word).components().collect())
}

fn advice(command: &str, scripts: &[&Word], started_in: &Path) -> Option<String> {
    let first = scripts.first()?;
    let mut mended = command.to_owned();
    for script in scripts.iter().rev() {
        let whole = local(&script.text, started_in)?;
        mended.replace_range(script.place.clone(), &quoted(&whole));
    }
    Some(format!(
        "the command runs in a fresh folder, so name {} by its full path: {mended}",
        first.text
    ))
}

fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    let is_plain = |c: char| c.is_alphanumeric() || "-_./".contains(c);
    match path.chars().all(is_plain) {
        true => path.into_owned(),
        false => text::shell_quoted(&path),
    }
}

fn words(command: &str) -> Vec<Word> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let word = r#"(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\;&|()<>`])+"#;
        Regex::new(&format!(r"(?s)(\d?[<>]+&?|&&|[;&|()`\n])|{word}"))
            .expect("the pattern is valid")
    });
    let word = |found: regex::Captures<'_>| Word {
        text: found[0].replace(['\'', '"', '\\'], ""),
        place: found.get_match().range(),
        is_operator: found.get(1).is_some(),
    };
    TOKEN.captures_iter(command).map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder() -> tempfile::TempDir {
        let folder = tempfile::TempDir::with_prefix("script").unwrap();
        for file in [
            "job.py",
            "job.sh",
            "my job.py",
            "bin/python",
            "cat",
            "inputs/a.py",
            "1.py",
        ] {
            let file = folder.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        folder
    }

    #[test]
    fn a_script_is_found_wherever_it_is_run_and_the_command_is_mended() {
        let folder = folder();
        for (command, mended) in [
            ("./job.sh a", "@/job.sh a"),
            ("job.sh", "@/job.sh"),
            (
                "python3.12 -u job.py job.sh",
                "python3.12 -u @/job.py job.sh",
            ),
            ("python 1.py", "python @/1.py"),
            (
                "A=1 timeout 5 sh job.sh 2>&1",
                "A=1 timeout 5 sh @/job.sh 2>&1",
            ),
            ("cat | uv run job.py", "cat | uv run @/job.py"),
            ("python \"my job.py\"", "python '@/my job.py'"),
            ("bin/python job.py", "@/bin/python @/job.py"),
            (
                "set -e; . job.sh; echo $(node job.py)",
                "set -e; . @/job.sh; echo $(node @/job.py)",
            ),
        ] {
            let said = refusal(command, folder.path(), "/usr/bin:/bin").expect(command);
            let mended = mended.replace('@', folder.path().to_str().unwrap());
            assert!(said.ends_with(&format!("full path: {mended}")), "{said}");
        }
    }

    #[test]
    fn a_command_that_works_is_left_alone() {
        let folder = folder();
        for command in [
            "cat",
            "echo job.py > job.sh",
            "cd /work && python job.py",
            "cat > job.py; python job.py",
            "cp -r /work/. . && sh job.sh",
            "python inputs/a.py",
            "python /work/job.py job.py",
            "python -c 'job.py'",
            "python other.py",
        ] {
            let said = refusal(command, folder.path(), "/usr/bin:/bin");
            assert_eq!(said, None, "{command}");
        }
    }

    #[test]
    fn a_failure_is_put_down_to_a_script_only_if_it_names_that() {
        let (folder, fresh) = (folder(), tempfile::tempdir().unwrap());
        let said = |command, stderr| diagnosis(command, folder.path(), fresh.path(), stderr);
        assert!(said("awk -f job.sh", "awk: cannot open job.sh").is_some());
        let module = said("python -m job", "python: No module named job").unwrap();
        assert!(module.contains("PYTHONPATH=/"), "{module}");
        assert_eq!(said("awk -f job.sh", "job.sh: division by zero"), None);
        assert_eq!(said("awk -f other.awk", "awk: cannot open other.awk"), None);
    }
}
