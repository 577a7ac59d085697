//! The tutorials run from top to bottom, and print what they show. `agents::code_tutorial` runs the one on coding.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::pages::Page;
use super::{block, run, use_model};
use crate::support::script::{Asked, Script, say};
use crate::support::{World, assert_has, column, project};

/// Asserts that `printed` has each line of the `text` block at `place`. `…` stands for anything that is left out.
#[track_caller]
pub(crate) fn assert_shows(place: &str, printed: &str) {
    /// Spacing, hashes and durations differ from run to run, and a byte order mark isn't shown.
    static VARYING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\s\x{feff}]+|\b[0-9a-f]{7,}\b|\b[0-9.]+m?s\b").unwrap());
    let plain = |line: &str| VARYING.replace_all(line, "").into_owned();
    let lines = Vec::from_iter(printed.lines().map(plain));
    let shown = block(place, "text");
    let missing = Vec::from_iter(shown.lines().filter(|line| {
        let parts = Vec::from_iter(plain(line).split('…').map(regex::escape));
        let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
        !line.is_empty() && !lines.iter().any(|it| pattern.is_match(it))
    }));
    assert!(
        missing.is_empty(),
        "{place} shows {missing:#?}, but this was printed:\n{printed}"
    );
}

/// Runs a page in one shell. A block that starts with `# PATH` is saved there, and a `text` block is
/// what the commands above it print.
fn follow(world: &World, page: &str) {
    const MARK: &str = "--- the page shows this ---";
    let (mut script, mut shown) = ("exec 2>&1\n".to_owned(), Vec::new());
    for block in Page::read(page).blocks {
        let text = block.text;
        match block.language.as_str() {
            "sh" => script += &text,
            "text" => {
                script += &format!("echo '{MARK}'\n");
                shown.push(block.place);
            }
            _ => {
                let path = text.lines().next().unwrap().strip_prefix("# ").unwrap();
                script += &format!("cat >{path} <<'END'\n{text}END\n");
            }
        }
    }
    let printed = run(world, &script);

    assert!(shown.len() >= 2);
    for (place, printed) in shown.iter().zip(printed.split(MARK)) {
        assert_shows(place, printed);
    }
}

/// Takes each date from the request, so that an answer is right only if its text arrived.
fn lawyer(asked: &Asked) -> String {
    let sent = asked.0["messages"].to_string();
    let all = |pattern: &str| {
        let pattern = Regex::new(pattern).unwrap();
        Vec::from_iter(pattern.captures_iter(&sent).map(|it| it[1].to_owned()))
    };
    if sent.contains("List the deadlines") {
        let mut deadlines = all(r#"deadline\\": ?\\"([0-9-]{10})"#);
        deadlines.sort();
        return format!("The deadlines are {}.", deadlines.join(", "));
    }
    let (supplier, yearly_fee, notice_days) = match all(r"Example (\w+)").pop().as_deref() {
        Some("Cleaning") => ("Example Cleaning Ltd", 20_400, Some(90)),
        Some("Hosting") => ("Example Hosting GmbH", 9_600, None),
        Some("Support") => ("Example Support Inc.", 6_000, Some(180)),
        _ => ("Example Coffee BV", 1_200, Some(30)),
    };
    let in_picture = sent
        .contains("data:image/png;base64,iVBOR")
        .then(|| "2027-09-30".to_owned());
    let ends = all("ends on ([0-9-]{10})").pop().or(in_picture).unwrap();
    if sent.contains("What must we do") {
        let notice = jiff::Span::new().days(notice_days.unwrap_or(0));
        let deadline = ends.parse::<jiff::civil::Date>().unwrap() - notice;
        let action = notice_days.map_or("find a successor", |_| "give notice or renew");
        return json!({"action": action, "deadline": deadline}).to_string();
    }
    json!({"supplier": supplier, "yearly_fee": yearly_fee, "ends": ends, "notice_days": notice_days}).to_string()
}

#[test]
fn the_contracts_become_a_workbook_and_a_change_is_paid_for_once() {
    let (mut world, model) = (World::bare(), Script::new(|asked| say(&lawyer(asked))));
    let variables = [
        ("OPENAI_BASE_URL", model.url()),
        ("OPENAI_API_KEY", "a-test-key".to_owned()),
    ];
    (world.env).extend(variables.map(|(name, value)| (name.to_owned(), value)));
    std::os::unix::fs::symlink(project("examples"), world.path("examples")).unwrap();
    follow(&world, "docs/tutorial-documents.md");

    // Two passes over four contracts and a summary; then both passes over one, and the summary again.
    assert_eq!(model.asked().len(), 9 + 3);
    world.repo = world.path("home/contracts.git").display().to_string();
    let rows = world.json(&["export", "--group=actions"]);
    assert_eq!(
        column(&rows, "deadline"),
        ["2029-04-01", "2027-08-31", "2027-12-31", "2027-03-04"]
    );
    world.out("verify");
}

#[test]
fn the_newsroom_publishes_one_post_and_asks_about_the_other() {
    let model = Script::new(|asked| {
        let (task, text) = (asked.task(), asked.text());
        let is_about_colds = text.contains("colds");
        say(&match task {
            _ if text.contains("You are reviewing") => {
                json!({"approve": !task.contains("90%"), "notes": "Give a source, or drop the figure."}).to_string()
            }
            _ if task.contains("claim about health") => json!({"risky": is_about_colds}).to_string(),
            _ if is_about_colds => "Hot tea soothes colds.".to_owned(),
            _ if text.contains("drop the figure") => "Green tea is best brewed cool.".to_owned(),
            _ => "90% of people brew green tea too hot.".to_owned(),
        })
    });
    let mut world = World::bare();
    use_model(&mut world, &model.url());
    follow(&world, "docs/tutorial-team.md");

    assert_eq!(
        world.lines("home/posts.txt"),
        ["Green tea is best brewed cool.", "Hot tea soothes colds."]
    );
    world.repo = world.path("newsroom/.git/hub.git").display().to_string();
    assert_eq!(
        world.task("green.draft")["review_rounds"][1]["approve"],
        true
    );
    assert_eq!(
        column(&world.json(&["flow", "list"]), "state"),
        ["completed"; 2]
    );
    assert_has(world.out("schedule"), &["weekly", "Mon"]);
    world.out("verify");
}
