//! Role files as people write them.

use super::*;

const FILE: &str = "agents/guide.yaml";
const GUIDE: &str = "name: guide
alias: 小导
role: 带队，回答问题
model: some-model
temperature: 0.3
can_delegate: true

system_prompt: |
  第一行：问好。

  - 路线 → 地图员(map)

skills:
  - name: create_task
    description: 派活
  - name: Get_Task_Status
    description: 查看
";

fn read(yaml: &str) -> RoleFile {
    RoleFile::parse(FILE, yaml.as_bytes()).named_by(FILE)
}

#[track_caller]
fn role(base: &str, yaml: &str) -> Role {
    let base = RoleFile::parse("agents/base.yaml", base.as_bytes());
    let own = read(yaml);
    assert_eq!((&base.errors, &own.errors), (&vec![], &vec![]));
    own.over(Some(&base), "guide")
}

#[test]
fn every_key_is_read_however_the_file_was_saved() {
    let expected = Role {
        name: "guide".to_owned(),
        alias: Some("小导".to_owned()),
        role: Some("带队，回答问题".to_owned()),
        system_prompt: Some("第一行：问好。\n\n- 路线 → 地图员(map)".to_owned()),
        model: Some("some-model".to_owned()),
        temperature: Some(0.3),
        skills: Some(vec!["create_task".to_owned(), "get_task_status".to_owned()]),
        can_delegate: true,
        ..Role::default()
    };
    let typed = GUIDE.replace("0.3", "'.30'").replace("true", "Yes");
    let windows = format!("\u{feff}{}", GUIDE.replace('\n', "\r\n"));
    for yaml in [GUIDE, &typed, &windows] {
        assert_eq!(role("# Nothing yet.\n", yaml), expected);
    }
}

#[test]
fn a_key_replaces_the_bases_and_a_blank_one_takes_it_back() {
    let base = "name: base\nmodel: m\ntemperature: 1\nskills: [files]\ncapabilities: A, b";
    let own = role(base, "model:\nskills: shell、web");
    assert_eq!((own.name.as_str(), own.model), ("guide", None));
    assert_eq!(own.temperature, Some(1.0));
    assert_eq!(own.skills.unwrap(), ["shell", "web"]);
    assert_eq!(own.capabilities, ["a", "b"]);
    assert_eq!(role(base, "skills: all").skills, None);
    for none in ["skills:", "skills: []", "skills: none"] {
        assert_eq!(role(base, none).skills, Some(Vec::new()));
    }
}

#[test]
fn what_would_be_misread_is_an_error_with_its_place() {
    for (yaml, cause) in [
        (
            "role: a\nskils: []",
            "line 2, column 1: unknown key `skils`",
        ),
        ("systemPrompt: a", "did you mean `system_prompt`?"),
        ("tools: [files]", "did you mean `skills`?"),
        ("temperature: 0,7", "`temperature`: expected a number"),
        ("temperature: 70", "from 0 to 2"),
        ("can_delegate: maybe", "true or false"),
        ("system_prompt:\n  - a", "`system_prompt`: expected text"),
        ("skills:\n  - nmae: a", "line 2, column 5"),
        ("skills:\n  - name：a", "expected a list of names"),
        ("skills:\n  - a\n    - b", "expected a list of names"),
        ("name: other", "the file is that of \"guide\""),
        ("alias: a, b", "no comma"),
        ("role：向导", "ASCII colon"),
        ("", "empty"),
    ] {
        let errors = read(yaml).errors;
        let first = errors
            .first()
            .map(ParseError::to_string)
            .unwrap_or_default();
        assert!(first.contains(cause), "{yaml}: {errors:?}");
    }
}

#[test]
fn another_key_is_only_a_warning_and_a_broken_file_keeps_its_alias() {
    let own = read("role: a\navatar: a.png");
    assert_eq!((own.errors.len(), own.warnings.len()), (0, 1));
    let broken = read("alias: '小导'\nrole: [");
    assert_eq!(broken.errors.len(), 1);
    assert_eq!(broken.alias.as_deref(), Some("小导"));
}
