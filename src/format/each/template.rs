//! A template over a row's columns. A cell is data, and is never read as a template.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use regex::{Captures, Regex};

use crate::format::condition;
use crate::format::document::{self, Document};
use crate::format::flow::{self, Values};
use crate::format::table::{Cell, Row, Table, fold};
use crate::format::{limits, path, text};

/// The fuel for rendering one template for one row. A unit buys an instruction or 64 bytes.
const FUEL: u64 = 100_000;
const NAME: &str = "template";

/// Matches a raw block, a comment, a statement (`code`) or an expression. An expression is captured
/// as its opening braces (`open`), the value that it prints (`head`) and its filters (`rest`).
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let raw = r"\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}|\{#.*?#\}";
    let tag = format!(
        r"(?s){raw}|\{{%(?<code>.*?)%\}}|(?<open>\{{\{{-?)(?<head>[^|]*?)(?<rest>(?:\|.*?)?-?\}}\}})"
    );
    Regex::new(&tag).expect("a valid pattern")
});
/// A subscript in quotes, any other string, or a word.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"\[\s*(?:"([^"]*)"|'([^']*)')\s*\]|"[^"]*"|'[^']*'|([\pL_]\w*)"#;
    Regex::new(word).expect("a valid pattern")
});
/// Matches an operand that is compared with a number, on either side. Jinja would compare text with
/// a number by their types, not their values.
static COMPARED: LazyLock<Regex> = LazyLock::new(|| {
    let operand = r#"[\pL_](?:\w|\s*[.|]\s*|\["[^"]*"\]|\['[^']*'\])*"#;
    let (sign, number) = (r"\s*(?:[<>]=?|[=!]=)\s*", r"-?\d[\d.]*");
    let compared = format!(r"({operand}){sign}{number}|\b{number}{sign}({operand})");
    Regex::new(&compared).expect("a valid pattern")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Inputs,
    /// Each printed value is made safe to use as one component of a path.
    Outputs,
}

pub(super) struct Template {
    environment: Environment<'static>,
    variables: Vec<(String, Variable)>,
    /// The columns that the template compares with a number.
    compared: Vec<usize>,
}

enum Variable {
    Column(usize),
    Row,
    RowNumber,
    Constant(Value),
}

impl Template {
    pub(super) fn new(
        source: &str,
        kind: Kind,
        columns: &[String],
        constants: &Values,
    ) -> Result<Self, String> {
        let source = &*with_exact_keys(source, columns);
        let mut variables = Vec::new();
        let environment = environment(source, kind, |head| {
            let is_special = constants.contains_key(head) || head.parse::<f64>().is_ok();
            let exact = column(columns, head, text::one_line)?;
            // A plain word may be a loop's variable, and is looked up with the others below.
            let at = match exact {
                _ if is_word(head) => None,
                None if is_special || head.contains(['.', '[', '"', '\'']) => None,
                None => column(columns, head, |name| text::one_line(name).to_lowercase())?,
                exact => exact,
            };
            let Some(at) = at else {
                return match is_phrase(head) {
                    true => Err(missing(head, columns)),
                    false => Ok(None),
                };
            };
            variables.push((format!("column__{at}"), Variable::Column(at)));
            Ok(Some(format!("column__{at}")))
        })?;
        for name in undeclared(&environment) {
            let variable = match (
                constants.get(&name),
                column(columns, &name, fold),
                name.as_str(),
            ) {
                _ if variables.iter().any(|(known, _)| *known == name) => continue,
                (Some(value), ..) => Variable::Constant(Value::from(Serde(value))),
                (_, Ok(Some(at)), _) => Variable::Column(at),
                (_, Err(ambiguous), _) => return Err(ambiguous),
                (.., "row" | "item") => Variable::Row,
                (.., "row_number") => Variable::RowNumber,
                _ if environment.globals().any(|(known, _)| known == name) => continue,
                _ => return Err(missing(&name, columns)),
            };
            variables.push((name, variable));
        }
        // Refuse a Python-style `{name}`, which would reach the model unfilled.
        let outside = TAG.replace_all(source, "");
        if let Some(name) = columns
            .iter()
            .find(|name| !name.is_empty() && outside.contains(&format!("{{{name}}}")))
        {
            return Err(format!(
                "write {{{{ {name} }}}} for a column, not {{{name}}}"
            ));
        }
        Ok(Self {
            environment,
            variables,
            compared: compared(source, columns),
        })
    }

    /// Whether the template uses a column or the whole row.
    pub(super) fn varies(&self) -> bool {
        let mut variables = self.variables.iter();
        variables.any(|(_, it)| matches!(it, Variable::Column(_) | Variable::Row))
    }

    pub(super) fn counts_rows(&self) -> bool {
        let mut variables = self.variables.iter();
        variables.any(|(_, it)| matches!(it, Variable::RowNumber))
    }

    /// The columns that the template uses, with `whole_row` in place of the whole row.
    pub(super) fn columns(&self, whole_row: usize) -> impl Iterator<Item = usize> {
        self.variables.iter().filter_map(move |(_, it)| match it {
            Variable::Column(at) => Some(*at),
            Variable::Row => Some(whole_row),
            _ => None,
        })
    }

    /// `row` is at `index` among the table's rows.
    pub(super) fn render(&self, table: &Table, row: &Row, index: usize) -> Result<String, String> {
        if let Some(&at) = (self.compared.iter()).find(|at| !value(row.cell(**at)).is_number()) {
            return Err(format!(
                "it compares a number with the text in `{}`; write `{}|float`, or put the number in quotes",
                table.columns[at],
                fold(&table.columns[at])
            ));
        }
        let values = self.variables.iter().map(|(name, variable)| {
            let value = match variable {
                Variable::Column(at) => value(row.cell(*at)),
                Variable::Row => Value::from_pairs(
                    table
                        .cells(row)
                        .map(|(name, cell)| (name.to_owned(), value(cell))),
                ),
                Variable::RowNumber => Value::from(index + 1),
                Variable::Constant(value) => value.clone(),
            };
            (name.clone(), value)
        });
        let (template, values) = (
            self.environment.get_template(NAME),
            Value::from_pairs(values),
        );
        let lacking = || {
            let template = self.environment.get_template(NAME).ok()?;
            condition::lacking(
                template.source(),
                serde_json::to_value(&values).ok()?.as_object()?,
            )
        };
        match template.and_then(|it| it.render(values.clone())) {
            Ok(text) if text.len() as u64 > limits::TASK_BYTES => {
                Err(limits::too_large("the filled-in text", limits::TASK_BYTES))
            }
            Ok(text) => Ok(text),
            Err(error) if error.kind() == ErrorKind::UndefinedError && table.columns.is_empty() => {
                Err(lacking().unwrap_or_else(|| "it names something that isn't there; test a key that may be missing with `is defined`".to_owned()))
            }
            Err(error) if error.kind() == ErrorKind::UndefinedError => Err(format!(
                "it names something that the row doesn't have{}. {}",
                lacking().map(|why| format!(" ({why})")).unwrap_or_default(),
                listing(&table.columns)
            )),
            Err(error) => {
                let cells = self.variables.iter().filter_map(|(_, it)| match it {
                    Variable::Column(at) => Some(format!(
                        "; `{}` is {:?}",
                        table.columns[*at],
                        text::abridge(row.cell(*at).text(), 40)
                    )),
                    _ => None,
                });
                Err(describe(&error) + &String::from_iter(cells.take(5)))
            }
        }
    }
}

/// Lets `row["Price (USD)"]` mean a column whose heading has a line break, or more spaces, which nobody types.
fn with_exact_keys<'a>(source: &'a str, columns: &[String]) -> Cow<'a, str> {
    TAG.replace_all(source, |tag: &Captures<'_>| {
        if tag.name("code").or(tag.name("head")).is_none() {
            return tag[0].to_owned();
        }
        let exact = WORD.replace_all(&tag[0], |word: &Captures<'_>| {
            let key = word.get(1).or(word.get(2)).map(|key| key.as_str());
            let at = key.and_then(|key| column(columns, key, text::one_line).ok()?);
            match at.map(|at| &columns[at]) {
                Some(name) if Some(&**name) != key => format!("[{}]", document::raw(name).get()),
                _ => word[0].to_owned(),
            }
        });
        exact.into_owned()
    })
}

fn compared(source: &str, columns: &[String]) -> Vec<usize> {
    let tags = TAG.captures_iter(source);
    let tags = tags.filter(|tag| tag.name("code").or(tag.name("head")).is_some());
    let operands = tags.flat_map(|tag| COMPARED.captures_iter(tag.get_match().as_str()));
    let column = |found: Captures<'_>| {
        let operand = found.get(1).or(found.get(2))?.as_str();
        let inner = ["row.", "item.", "row[", "item["].map(|it| operand.strip_prefix(it));
        let name = inner.into_iter().flatten().next().unwrap_or(operand);
        // With a filter or an attribute, the operand is no longer the cell's own value.
        let name = Some(name).filter(|name| !name.contains(['|', '.', '[']))?;
        column(columns, name, fold).ok()?
    };
    operands.filter_map(column).collect()
}

/// The variables of a template whose columns aren't known yet. Fails if the template is invalid
/// whatever the columns.
pub(super) fn variables(source: &str) -> Result<BTreeSet<String>, String> {
    let named = |head: &str| Ok(is_phrase(head).then(|| "item".to_owned()));
    Ok(undeclared(&environment(source, Kind::Text, named)?))
}

/// Every name in the templates of `fields` that could refer to a column, [folded](fold).
pub(crate) fn names_in(fields: &Document) -> HashSet<String> {
    let mut names = HashSet::new();
    for source in super::sources(fields).flat_map(|(.., sources)| sources) {
        for tag in TAG.captures_iter(&source) {
            names.extend(tag.name("head").map(|head| fold(head.as_str())));
            let code = ["code", "head", "rest"]
                .into_iter()
                .filter_map(|part| tag.name(part));
            for word in code.flat_map(|code| WORD.captures_iter(code.as_str())) {
                names.extend(
                    word.iter()
                        .skip(1)
                        .flatten()
                        .map(|word| fold(word.as_str())),
                );
            }
        }
    }
    names.remove("");
    names
}

/// Compiles `source`. `rename` may replace the value that an expression prints with a variable, so
/// that `{{ Full name }}` parses.
fn environment(
    source: &str,
    kind: Kind,
    mut rename: impl FnMut(&str) -> Result<Option<String>, String>,
) -> Result<Environment<'static>, String> {
    let mut refusal = None;
    let source = TAG.replace_all(source, |tag: &Captures<'_>| {
        match tag.name("head").map(|head| rename(head.as_str().trim())) {
            Some(Ok(Some(name))) => return format!("{} {name} {}", &tag["open"], &tag["rest"]),
            Some(Err(why)) => refusal = refusal.take().or(Some(why)),
            _ => {}
        }
        tag[0].to_owned()
    });
    refusal.map_or(Ok(()), Err)?;
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.set_formatter(move |out, state, value| {
        let mut text = match value.kind() {
            ValueKind::None => String::new(),
            ValueKind::Map | ValueKind::Seq | ValueKind::Bool => {
                document::raw(value).get().to_owned()
            }
            _ => value.to_string(),
        };
        if kind == Kind::Outputs {
            text = path::file_stem_for(&text);
        }
        minijinja::escape_formatter(out, state, &Value::from(text))
    });
    let added = environment.add_template_owned(NAME, source.into_owned());
    added
        .map(|()| environment)
        .map_err(|error| describe(&error))
}

fn undeclared(environment: &Environment<'_>) -> BTreeSet<String> {
    let template = environment.get_template(NAME).into_iter();
    template
        .flat_map(|it| it.undeclared_variables(false))
        .collect()
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Whether `text` is several plain words with no operator, which Jinja can't parse.
fn is_phrase(text: &str) -> bool {
    const OPERATORS: [&str; 6] = ["if", "and", "or", "not", "in", "is"];
    let words = || text.split_whitespace();
    let is_plain = |word: &str| {
        word.chars().all(|c| c.is_alphanumeric() || c == '_') && !OPERATORS.contains(&word)
    };
    words().count() > 1 && words().all(is_plain)
}

/// The column called `name`, or else the only column that matches once both names go through `alike`.
fn column(
    columns: &[String],
    name: &str,
    alike: fn(&str) -> String,
) -> Result<Option<usize>, String> {
    if let Some(at) = columns.iter().position(|column| column == name) {
        return Ok(Some(at));
    }
    let wanted = alike(name);
    let mut found = (0..columns.len()).filter(|at| alike(&columns[*at]) == wanted);
    match (found.next(), found.next()) {
        (Some(one), Some(other)) => Err(format!(
            "`{name}` could be the column \"{}\" or \"{}\"; spell it exactly",
            columns[one], columns[other]
        )),
        (found, _) => Ok(found),
    }
}

fn value(cell: &Cell) -> Value {
    /// The most significant digits that an `f64` holds.
    const DIGITS: usize = 17;
    let loses_digits = |number: &str| {
        let digits = number.split(['e', 'E']).next().unwrap_or(number);
        let is_whole = !number.contains(['.', 'e', 'E']);
        is_whole || digits.replace(['-', '.'], "").trim_matches('0').len() > DIGITS
    };
    match cell {
        Cell::Json(raw) => match serde_json::from_str::<serde_json::Value>(raw.get()) {
            Ok(json) if !json.is_f64() => Value::from(Serde(json)),
            Ok(_) if !loses_digits(raw.get()) => Value::from(raw.get().parse::<f64>().ok()),
            _ => Value::from(raw.get()),
        },
        cell => Value::from(cell.text()),
    }
}

fn missing(name: &str, columns: &[String]) -> String {
    let near = text::closest(name, columns.iter().map(String::as_str)).map(text::one_line);
    let near = near.map_or(".".to_owned(), |near| format!("; did you mean `{near}`?"));
    format!(
        "there is no column `{}`{near} {}",
        text::head(name, 80),
        listing(columns)
    )
}

pub(super) fn listing(columns: &[String]) -> String {
    format!(
        "The columns are: {}",
        text::abridge(&text::one_line(&columns.join(", ")), 2_000)
    )
}

fn describe(error: &Error) -> String {
    match error.kind() {
        ErrorKind::OutOfFuel => format!("it takes more than the limit of {FUEL} operations"),
        _ => flow::describe(error),
    }
}
