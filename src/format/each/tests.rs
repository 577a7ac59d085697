//! Templates over rows, the rows' ids, and the lists that steps fan out over.

use super::fan::Fan;
use super::*;

/// From lines of cells with commas between them. The first line names the columns.
fn table(csv: &str) -> Table {
    let mut lines = csv.lines().map(|line| line.split(','));
    let columns = lines.next().unwrap().map(str::to_owned).collect();
    let rows = lines.zip(2..).map(|(cells, number)| Row {
        number,
        cells: cells.map(Cell::from).collect(),
        attachment: None,
    });
    Table {
        columns,
        rows: rows.collect(),
        is_typed: true,
        ..Table::default()
    }
}

fn source() -> RowSource {
    RowSource {
        name: "t".to_owned(),
        kind: SourceKind::Items,
    }
}

fn ids(group: &str, table: &Table) -> Vec<String> {
    let (source, fields) = (source(), asking("{{ row }}"));
    let row_template = RowTemplate::new(table, &source, &fields, &Values::new());
    row_template.unwrap().ids(group)
}

fn asking(template: &str) -> Document {
    let mut fields = Document::default();
    fields.set("input", template);
    fields
}

fn input(task: &Document) -> String {
    fields::text_or_json(task.get("input").unwrap())
}

fn prompt(template: &str) -> Result<String, String> {
    let table =
        table("Full name,评论,Price (USD),e-mail,note,empty\nAda,好,3.50,a@b,{{ 7*7 }} <b>,\n");
    let fields = asking(template);
    Ok(input(
        &RowTemplate::new(&table, &source(), &fields, &Values::new())?.task(
            0,
            "id",
            &Origin::default(),
        )?,
    ))
}

#[test]
fn a_line_break_in_a_heading_is_typed_as_a_space() {
    let mut table = table("a,b\n1,2\n");
    table.columns = ["Rate (%)\n2012*", "Pop.\n (m)"].map(str::to_owned).into();
    let prompt = |template| {
        let (source, fields) = (source(), asking(template));
        let row_template = RowTemplate::new(&table, &source, &fields, &Values::new())?;
        Ok::<_, String>(input(&row_template.task(0, "id", &Origin::default())?))
    };
    for template in [
        "{{ Rate (%) 2012* }} {{ Pop. (m) }}",
        r#"{{ row["Rate (%) 2012*"] }} {{ row['Pop. (m)']|int }}"#,
        r#"{% if row["Pop. (m)"] %}{{ row["Rate (%)\n2012*"] }} 2{% endif %}"#,
    ] {
        assert_eq!(prompt(template).unwrap(), "1 2", "{template}");
    }
    let refusal = prompt("{{ other }}").unwrap_err();
    assert!(refusal.ends_with("Rate (%) 2012*, Pop. (m)"), "{refusal}");
}

#[test]
fn a_column_is_a_variable_whatever_its_name() {
    for (template, expected) in [
        (
            "{{ Full name }} {{Full name|upper}} {{ full_name }} {{ row['Full name'] }}",
            "Ada ADA Ada Ada",
        ),
        (
            "{{ 评论 }} {{ Price (USD) }} {{ price_usd|float * 2 }} {{ e-mail }}",
            "好 3.50 7.0 a@b",
        ),
        (
            "{{ price_usd|float > 3 }} {{ 9 < row['Price (USD)'] | float }} {{ note|length > 1 }} note > 1",
            "true false true note > 1",
        ),
        ("{{ row_number }}: {{ NOTE }}", "1: {{ 7*7 }} <b>"),
        (
            "{% if empty %}x{% else %}{{ empty or 'none' }}{% endif %}",
            "none",
        ),
        (
            "{% raw %}{{ a b }}{% endraw %} {\"k\": \"{{ 评论 }}\"}",
            "{{ a b }} {\"k\": \"好\"}",
        ),
    ] {
        assert_eq!(prompt(template).as_deref(), Ok(expected), "{template}");
    }
    assert!(
        prompt("{{ row }}")
            .unwrap()
            .starts_with(r#"{"Full name":"Ada","评论":"好","#)
    );
}

#[test]
fn a_template_that_cannot_work_names_the_columns() {
    for (template, cause) in [
        (
            "{{ nots }}",
            "no column `nots`; did you mean `note`? The columns are: Full name, 评论",
        ),
        ("{{ Last name }}", "no column `Last name`"),
        ("{% if empty %}{{ other }}{% endif %}", "no column `other`"),
        ("{{ row['other'] }}", "The columns are: Full name"),
        ("Rate {note}", "write {{ note }} for a column"),
        ("Rate it", "names no column"),
        ("{% if price_usd > 100 %}{% endif %}", "`price_usd|float`"),
        ("{{ 1 if 2.5<=row['Price (USD)'] }}", "`price_usd|float`"),
        ("{{ row.note == 0 }}", "the text in `note`"),
        ("{{ e_mail|float }}", "`e-mail` is \"a@b\""),
        (
            "{{ note }}{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
            "limit",
        ),
    ] {
        let why = prompt(template).unwrap_err();
        assert!(why.contains(cause), "{template}: {why}");
    }
}

#[test]
fn a_number_in_json_is_a_number_unless_it_would_lose_digits() {
    let render = |number: &str, template: &str| {
        let line = format!("{{\"p\": {number}}}");
        let table = crate::format::table::records::read(&line).unwrap();
        let fields = asking(template);
        let source = source();
        let row_template = RowTemplate::new(&table, &source, &fields, &Values::new()).unwrap();
        input(&row_template.task(0, "id", &Origin::default()).unwrap())
    };
    for (number, doubled) in [("2.50", "5.0"), ("25e-1", "5.0"), ("3", "6")] {
        let expected = format!("{doubled} false");
        assert_eq!(render(number, "{{ p * 2 }} {{ p > 10 }}"), expected);
    }
    for long in ["123456789012345678901234", "0.12345678901234567890123"] {
        assert_eq!(render(long, "{{ p }}"), long);
    }
}

#[test]
fn an_id_depends_only_on_the_cells_and_on_equal_rows_before_it() {
    let first = ids("g", &table("a,b\n1,x\n2,y\n1,x\n"));
    assert_eq!(first[2], format!("{}-2", first[0]));
    let moved = ids("g", &table("B,a,c\ny,2,\nz,3,\nx,1,\n"));
    assert_eq!([&moved[0], &moved[2]], [&first[1], &first[0]]);
    assert!(!first.contains(&moved[1]));
}

fn items(keys: &[&str], result: &str) -> Result<Vec<String>, String> {
    let keys = keys.iter().map(|key| (*key).to_owned()).collect();
    let fan = Fan {
        list: "r.a".to_owned(),
        items: None,
        keys,
        values: Values::new(),
        task: asking("{{ item }}"),
    };
    let parent = Task::parse(
        "tasks/r.b.json",
        br#"{"type": "gitcrew.each", "input": "x"}"#,
    )
    .unwrap();
    Ok(fan
        .tasks(&parent, result, false)?
        .iter()
        .map(input)
        .collect())
}

#[test]
fn a_list_is_found_as_models_write_one() {
    for result in [
        r#"["a", "b"]"#,
        "```json\n[\"a\", \"b\"]\n```",
        r#"{"n": 2, "towns": ["a", "b"]}"#,
        "a\n\nb\n",
        "1. a\n2. b",
        "- a\n- b",
    ] {
        assert_eq!(items(&[], result).unwrap(), ["a", "b"], "{result}");
    }
    assert_eq!(
        items(&["y"], r#"{"x": [1], "y": [{"k": 2}]}"#).unwrap(),
        [r#"{"k":2}"#]
    );
    assert!(items(&[], "[]").unwrap().is_empty());
}

#[test]
fn what_is_no_clear_list_is_refused() {
    for (result, cause) in [
        ("Here they are:\n- a\n- b", "mixes a list with other text"),
        (r#"{"x": [1], "y": [2]}"#, "holds 2 lists"),
        (r#"["a", "b""#, "isn't a list"),
        (&"a\n".repeat(1_001), "limit of 1000 items"),
    ] {
        let why = items(&[], result).unwrap_err();
        assert!(why.contains(cause), "{why}");
    }
}
