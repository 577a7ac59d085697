//! The real parser accepts every `gitcrew` line in the manual, whether or not a test runs it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::pages::manual;
use crate::support::World;

/// Matches a gitcrew call up to its first argument, at the start of a command or after another
/// program's `--`.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(^|[|&;(]| -- ) *(\w+=\S* +)*(gitcrew|cargo run( --release)? --) ").unwrap()
});

#[test]
fn every_command_in_a_block_parses() {
    let mut lines = BTreeMap::new();
    for block in manual().into_iter().flat_map(|page| page.blocks) {
        if block.language == "sh" {
            let calls = calls(&block.text).into_iter();
            lines.extend(calls.map(|words| (words, block.place.clone())));
        }
    }
    assert!(lines.len() > 50, "{lines:#?}");
    let wrong = refusals(&lines);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Inline code has placeholders for values, so only the names of commands and flags are checked.
#[test]
fn every_command_and_flag_in_a_sentence_exists() {
    let mut lines = BTreeMap::new();
    for page in manual() {
        let spans = page.spans.iter().flat_map(|span| calls(span));
        lines.extend(spans.map(|words| (words, page.path.clone())));
    }
    assert!(lines.len() > 20, "{lines:#?}");
    let unknown = Regex::new("unexpected argument '-|unrecognized subcommand '[a-z]").unwrap();
    let mut wrong = refusals(&lines);
    wrong.retain(|refusal| unknown.is_match(refusal));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_wrong_command_flag_or_value_is_caught_wherever_it_stands() {
    let script = r#"gitcrew add "a # b" --set 'c="d"' \
  --kind x # it's wrong
cd gitcrew && A=1 gitcrew flow go 2>log
t="$(gitcrew claim --lease soon)"
host add gitcrew -- gitcrew status | cat
cargo run --release -- memory search -- --force"#;
    let found = calls(script);
    assert_eq!(
        Vec::from_iter(found.iter().map(|words| words.join("|"))),
        [
            r#"add|a # b|--set|c="d"|--kind|x"#,
            "flow|go",
            "claim|--lease|soon",
            "status",
            "memory|search|--|--force",
        ]
    );
    let wrong = refusals(&found.into_iter().map(|it| (it, String::new())).collect());
    assert_eq!(wrong.len(), 3, "{wrong:#?}");
}

/// Returns the parser's errors for these argument lists, each with its place in the manual. Nothing
/// is run: `--help` is appended, and the parser stops there.
fn refusals(lines: &BTreeMap<Vec<String>, String>) -> Vec<String> {
    let world = World::bare();
    let refusal = |(words, place): (&Vec<String>, &String)| {
        let words = words.iter().take_while(|word| *word != "--");
        let words = Vec::from_iter(words.map(String::as_str).chain(["--help"]));
        let ran = world.gitcrew(&words).output().unwrap();
        let said = String::from_utf8_lossy(&ran.stderr);
        let first = said.lines().next().unwrap_or_default();
        (!ran.status.success()).then(|| format!("{place}: gitcrew {}: {first}", words.join(" ")))
    };
    lines.iter().filter_map(refusal).collect()
}

/// The arguments of each call of gitcrew in a shell script.
fn calls(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let found = CALL.find_iter(&script);
    found.map(|start| words(&script[start.end()..])).collect()
}

/// The words up to the end of a simple command, unquoted.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => word.get_or_insert_default().extend(chars.next()),
            (None, '"' | '\'') => {
                word.get_or_insert_default();
                quote = Some(c);
            }
            (None, ' ') => words.extend(word.take()),
            (None, '#') if word.is_none() => break,
            // A word that touches a redirection is its file descriptor.
            (None, '<' | '>') => return words,
            (None, '\n' | '|' | '&' | ';' | ')') => break,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}
