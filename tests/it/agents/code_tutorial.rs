//! The manual's night of coding, on a real Gitea with a protected `main`, in a real sandbox.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Instant;

use serde_json::json;

use super::code_shop::Shop;
use crate::manual::{assert_shows, block, run as read_along, sh, start, swap};
use crate::support::gitea::Gitea;
use crate::support::script::{Script, run, say};
use crate::support::{PATIENCE, World, assert_has, column, until};

/// A Python project with a dependency from pip, a private submodule, an LFS file and rules for line endings.
const PROJECT: &str = r#"
git lfs install
git init -q -b main ../words; cd ../words; printf 'a\nthe\n' > stop.txt; git add .; git commit -qm Words; git push -q "$WORDS" main
cd ../dev; git init -q -b main; git remote add origin "$GITCREW_REPO"; git submodule -q add ../words.git words
printf '* text=auto\n*.bat eol=crlf\n*.png filter=lfs diff=lfs merge=lfs -text\n' > .gitattributes
printf '__pycache__/\n/worker.toml\n/plan.jsonl\n' > .gitignore
mkdir -p src/slug tests; printf '\211PNG old' > logo.png; printf 'rem\r\n' > build.bat; echo '# Changes' > CHANGES.md
cat > pyproject.toml <<'END'
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
[project]
description = "Slugs"
name = "slug"
version = "1"
dependencies = ["six"]
optional-dependencies = {test = ["pytest"]}
END
printf 'import six\n\ndef slug(text):\n    return six.ensure_str(text).lower()\n' > src/slug/__init__.py
cat > tests/test_slug.py <<'END'
import slug

def test_it():
    assert slug.slug("A") == "a"
    assert "the" in open("words/stop.txt").read()
    assert open("logo.png", "rb").read(4) == b"\x89PNG"
END
git add .; git commit -qm Start; git tag v1; git push -q origin main v1
"#;

/// What the model runs for the task whose title has these words. `AGAIN` is set if the task has run before.
const WORK: [(&str, &str); 6] = [
    (
        "Add shorten",
        r"printf 'def shorten(text):\n    return text[:8]\n' > src/slug/short.py",
    ),
    (
        "Test shorten",
        r#"printf 'from slug.short import shorten\n\ndef test_it():\n    assert shorten("a" * 9) == "a" * 8\n' > tests/test_short.py; .venv/bin/python -m pytest -q"#,
    ),
    (
        "Strip spaces",
        r#"[ -z "$AGAIN" ] && sed -i 's/lower()/strip()/' src/slug/__init__.py || sed -i 's/strip()/lower().strip()/' src/slug/__init__.py"#,
    ),
    (
        "logo",
        r"printf '\211PNG new' > logo.png; sed -i '/^[<=>]\{7\}/d' CHANGES.md; grep -q Logo CHANGES.md || echo Logo >> CHANGES.md",
    ),
    (
        "Windows",
        r"printf 'echo\r\n' > test.bat; sed -i '/^[<=>]\{7\}/d' CHANGES.md; grep -q Windows CHANGES.md || echo Windows >> CHANGES.md",
    ),
    (
        "README",
        r#"printf "Use it.${AGAIN:+ An example.}\r\n" > README.md"#,
    ),
];

/// With `is_whole_plan`, the two tasks that edit `CHANGES.md` wait for each other, so that they conflict.
fn model(is_whole_plan: bool) -> Script {
    let rivals = Mutex::new(HashSet::new());
    Script::new(move |asked| {
        let (task, text) = (asked.task(), asked.text());
        if text.contains("The changes to review") {
            let is_bare = text.contains("+Use it.\n");
            return say(&json!({"approve": !is_bare, "notes": if is_bare { "Give an example." } else { "Fine." }}).to_string());
        }
        let again = if text.contains("edits of an earlier attempt") {
            "1"
        } else {
            ""
        };
        match WORK.iter().find(|(words, _)| {
            task.lines()
                .find(|it| !it.is_empty())
                .unwrap_or_default()
                .contains(words)
        }) {
            Some((words, script)) if asked.turn() % 2 == 1 => {
                if is_whole_plan && script.contains("CHANGES.md") {
                    rivals.lock().unwrap().insert(*words);
                    let began = Instant::now();
                    while rivals.lock().unwrap().len() < 2 && began.elapsed() < PATIENCE {
                        std::thread::sleep(PATIENCE / 1000);
                    }
                }
                run(&format!("AGAIN={again}; {script}"))
            }
            _ => say("Done."),
        }
    })
}

/// Those of this machine's variables by which pip may have to find its index, and one that saves time.
fn pip_variables(written: impl Fn(&str, &str) -> String) -> String {
    let names = ["PIP_INDEX_URL", "PIP_CERT", "HTTPS_PROXY", "https_proxy"].into_iter();
    let set = names.filter_map(|name| Some(written(name, &std::env::var(name).ok()?)));
    set.chain([written("PIP_COMPILE", "0")]).collect()
}

/// A person's clone of the project in `dev`, with the manual's `worker.toml` and `plan.jsonl`.
fn shop(repo_settings: &str) -> (Shop, Gitea) {
    let mut world = World::bare();
    let gitea = Gitea::start(&world);
    for name in ["app", "words"] {
        gitea.api("POST", "user/repos", json!({"name": name, "private": true}));
    }
    world.repo = gitea.address("app");
    world.env.push(("WORDS".to_owned(), gitea.address("words")));
    let helper = format!(
        "!f() {{ echo username=crew; echo password={}; }}; f",
        gitea.token
    );
    world.git("", &["config", "--global", "credential.helper", &helper]);
    world.write(
        "dev/plan.jsonl",
        block("docs/tutorial-coding.md#write-the-plan", "json"),
    );

    let index = pip_variables(|name, value| format!("{name} = {value:?}\n"));
    // The gateway takes the worker's proxy, and must be told of any index but the usual one.
    let proxies = ["HTTPS_PROXY", "https_proxy"]
        .map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
    world.env.extend(proxies.into_iter().flatten());
    let hosts = Vec::from_iter(std::env::var("PIP_INDEX_URL"));
    let settings = swap(
        &block(
            "docs/tutorial-coding.md#say-how-the-project-is-built",
            "toml",
        ),
        "[checks]",
        &format!("{repo_settings}\n[checks]"),
    );
    world.write(
        "dev/worker.toml",
        format!(
            "{settings}[repos.words]\nurl = '{}'\n[computer]\nallow_hosts = {hosts:?}\n[computer.env]\n{index}",
            gitea.address("words")
        ),
    );
    let shop = Shop(world);
    shop.by_hand(PROJECT);
    gitea.api(
        "POST",
        "repos/crew/app/branch_protections",
        json!({"rule_name": "main", "enable_push": false}),
    );
    (shop, gitea)
}

fn evening(shop: &Shop, script: &str, model: &Script) -> String {
    let flags = format!("{} --tools", model.flags().join(" "));
    let evening = start(
        shop,
        &format!("cd dev\n{}", swap(script, "--preset codex", &flags)),
    );
    evening.wait_within(5 * PATIENCE).ok().stdout
}

/// Asserts that a fresh clone of `main` is clean, and that each of the `commits` since the start passes the check.
fn assert_main_is_sound(shop: &Shop, commits: usize) {
    let unclean = shop.by_hand(
        r#"git clone -q --recurse-submodules "$GITCREW_REPO" ../fresh; cd ../fresh; touch *; git status --porcelain; git lfs fsck >&2
        git ls-files --eol | grep i/crlf || :"#,
    );
    assert_eq!(unclean, "");
    let tested = shop.by_hand(&format!(
        "cd ../fresh; {} /bin/sh -ec 'python3 -m venv ../venv; ../venv/bin/pip install -q -e .[test]'
         for commit in $(git rev-list --reverse v1..main); do git checkout -q $commit; ../venv/bin/python -B -m pytest -q; done",
        pip_variables(|name, value| format!("{name}={value:?} "))
    ));
    assert_eq!(tested.matches(" passed").count(), commits);
}

#[test]
#[ignore = "needs root, Gitea, bubblewrap, git-lfs, Python's venv and a package index"]
fn the_manuals_night_ends_as_one_branch_that_a_pull_request_merges() {
    let ((shop, gitea), model) = (shop(""), model(true));
    let place = "docs/tutorial-coding.md#in-the-evening";
    let at_night = evening(&shop, &sh(place), &model);
    assert_has(&at_night, &["checks.tests: passes on main"]);
    let open = gitea.curl(
        "POST",
        "repos/crew/app/pulls",
        r#"'{"head": "night/a", "base": "main", "title": "The night"}'"#,
    );
    let morning = sh("docs/tutorial-coding.md#in-the-morning");
    let morning = swap(&morning, morning.lines().last().unwrap(), &open);
    let printed = read_along(&shop, &format!("cd dev\n{morning}"));
    assert_has(
        &printed,
        &[
            "6 tasks in night",
            "Merged (6)",
            "passed by worker in round 2",
            "+def shorten",
        ],
    );
    assert_eq!(printed.matches("tests passed").count(), 6);

    assert_shows(place, &at_night);
    assert_shows("docs/tutorial-coding.md#in-the-morning", &printed);

    let tasks = shop.json(&["list"]).to_string();
    assert_has(
        tasks,
        &[
            "it conflicts with night/a in CHANGES.md",
            "the check `tests` exited with",
        ],
    );
    gitea.merge("app", 1, "rebase");
    assert_main_is_sound(&shop, 6);
    assert_eq!(
        shop.by_hand("cd ../fresh; tail -c 3 logo.png; sort CHANGES.md"),
        "new# Changes\nLogo\nWindows\n"
    );
    shop.out("verify");
}

#[test]
#[ignore = "needs root, Gitea, bubblewrap, git-lfs, Python's venv and a package index"]
fn the_manuals_hook_keeps_one_pull_request_for_a_task_until_it_is_merged() {
    let ((shop, gitea), model) = (shop("HOOK"), model(false));
    let hook = block("docs/code.md#a-pull-request-for-each-task", "toml");
    let hook = swap(&hook, "[repos.this]\n", "");
    let open = gitea.curl("POST", "repos/crew/app/pulls", r#""{\"head\": \"$GITCREW_CODE_BRANCH\", \"base\": \"$GITCREW_CODE_BASE\", \"title\": \"x\"}""#);
    let hook = swap(
        &hook,
        "hook = '''",
        &format!("hook = '''gh() {{ {open} | jq -r .html_url; }}; "),
    );
    let settings = std::fs::read_to_string(shop.path("dev/worker.toml")).unwrap();
    // The other test installs the dependencies, which takes most of its time.
    let settings = swap(
        &swap(&settings, "setup = ", "# "),
        ". .venv/bin/activate && python -m pytest -q",
        "grep -q PNG logo.png",
    );
    shop.write("dev/worker.toml", settings.replace("HOOK", &hook));
    shop.by_hand("sed -i -n /README/p plan.jsonl");
    let script = swap(
        &sh("docs/tutorial-coding.md#in-the-evening"),
        " --merge night/a",
        " --code",
    );
    evening(&shop, &script, &model);
    assert_has(
        shop.out("report"),
        &["Awaits review (1)", "/crew/app/pulls/1"],
    );

    shop.run(&["edit", "readme", "--title", "Draw the logo"])
        .ok();
    shop.out("retry readme");
    evening(&shop, script.lines().last().unwrap(), &model);
    let pulls = gitea.api("GET", "repos/crew/app/pulls?state=all", json!({}));
    assert_eq!(column(&pulls, "state"), ["open"]);
    assert_eq!(pulls[0]["head"]["ref"], shop.pushed("readme", "branch"));

    gitea.merge("app", 1, "squash");
    assert_has(shop.out("report"), &["Merged (1)", "into main"]);
    assert_has(
        shop.out("clean"),
        &["removed the branch gitcrew-work/readme-"],
    );
}

#[test]
#[ignore = "needs root, Gitea and git-lfs"]
fn a_pull_request_that_was_corrected_squashed_and_deleted_counts_as_merged() {
    let (shop, gitea) = shop("");

    shop.out("init");
    shop.add(json!([{"id": "t", "code": true, "input": "echo 4 > v"}]));
    // The submodule is private.
    shop.configure(&format!(
        "[repos.this]\n[repos.words]\nurl = '{}'",
        gitea.address("words")
    ));
    shop.work("w");
    let branch = shop.pushed("t", "branch");
    gitea.api(
        "POST",
        "repos/crew/app/pulls",
        json!({"head": branch, "base": "main", "title": "x"}),
    );
    let tip = shop.by_hand(&format!(
        "git fetch -q; git checkout -q {branch}; echo 44 > v; git commit -qam Better; git push -q >&2; git rev-parse HEAD"
    ));
    until("the pull request has the correction", || {
        shop.by_hand("git ls-remote origin refs/pull/1/head")
            .starts_with(tip.trim())
            .then_some(())
    });
    gitea.merge("app", 1, "squash");
    shop.by_hand(&format!("git push -q origin :{branch}"));
    assert_has(shop.out("report"), &["Merged (1)", "into main"]);
}
