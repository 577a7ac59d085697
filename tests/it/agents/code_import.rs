//! Imported tasks on code.

use serde_json::json;

use super::code_shop::{MAY_MERGE, Shop};
use crate::support::assert_has;

#[test]
fn an_issues_commit_and_hook_name_it_and_its_dependent_builds_on_it_through_an_epic() {
    let hook = r#"hook = 'echo "$GITCREW_SOURCE|$GITCREW_SOURCE_ID|$GITCREW_SOURCE_CLOSES" >> WORLD/hooked'"#;
    let shop = Shop::new(&format!("{MAY_MERGE}{hook}\n"));
    let url = |number: u32| format!("https://github.com/example/shop/issues/{number}");
    // The shop's worker runs each input as a script, so each body ends that script.
    let issues = json!([
        {"number": 1, "url": url(1), "title": "true", "body": "An epic"},
        {"number": 2, "url": url(2), "title": "echo two > 2.txt", "body": "echo ok; exit", "parent": {"number": 1}},
        {"number": 3, "url": url(3), "title": "cp 2.txt 3.txt", "body": "echo ok; exit\nBlocked by #1"},
    ]);
    let import = ["import", "-", "--type", "code", "--merge", "main"];
    shop.pipe(&issues.to_string(), &import).ok();
    shop.work("coder");
    assert_eq!(shop.at("main", "3.txt"), "two\n");
    let message = shop.git("hub.git", &["log", "-1", "--format=%B", "main"]);
    let ending = format!(
        "\n\nCloses example/shop#3\n\nSource: {}\nTask: gh-3\n",
        url(3)
    );
    assert_has(message, &[&ending]);
    assert_eq!(
        shop.lines("hooked")[0],
        format!("{}|2|Closes example/shop#2", url(2))
    );
    assert_has(shop.out("verify"), &["no violations"]);
}
