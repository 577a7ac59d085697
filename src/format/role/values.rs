//! Reads the values of a role's keys.

use crate::format::agenda::hours;
use crate::format::agenda::interests::Keyword;
use crate::format::document::ParseError;
use crate::format::yaml::{Entry, Node, Shape};
use crate::format::{registry, text};

const ALIAS_BYTES: usize = 64;
pub(super) const LINE_BYTES: usize = 2_000;
const MOST_NAMES: usize = 200;

/// `None` if the value is blank, which clears the value inherited from the base.
pub(super) fn prose(node: &Node, most_bytes: usize) -> Result<Option<String>, ParseError> {
    let typed = match &node.shape {
        Shape::Null => "",
        Shape::Scalar(typed, _) => typed.trim(),
        Shape::List(_) | Shape::Map(_) => {
            return Err(node.flaw(
                "expected text; put it in quotes, or write `|` after the key and indent the lines",
            ));
        }
    };
    if typed.len() > most_bytes {
        return Err(node.flaw(format!("longer than the limit of {most_bytes} bytes")));
    }
    Ok((!typed.is_empty()).then(|| typed.to_owned()))
}

pub(super) fn line(node: &Node, most_bytes: usize) -> Result<Option<String>, ParseError> {
    Ok(prose(node, most_bytes)?.map(|text| text::one_line(&text)))
}

pub(super) fn alias(node: &Node) -> Result<Option<String>, ParseError> {
    match line(node, ALIAS_BYTES)? {
        Some(alias) if alias.contains([',', '，']) => {
            Err(node.flaw("expected one name, with no comma"))
        }
        alias => Ok(alias),
    }
}

/// From 0 to `most`.
pub(super) fn number(node: &Node, most: f64) -> Result<Option<f64>, ParseError> {
    let refuse = || node.flaw(format!("expected a number from 0 to {most}, as in 0.7"));
    let typed = prose(node, LINE_BYTES).map_err(|_| refuse())?;
    let number = |typed: String| typed.parse().ok().filter(|n| (0.0..=most).contains(n));
    typed
        .map(|typed| number(typed).ok_or_else(refuse))
        .transpose()
}

pub(super) fn switch(node: &Node) -> Result<bool, ParseError> {
    let typed = prose(node, LINE_BYTES).map(|typed| typed.unwrap_or_default().to_lowercase());
    match typed.as_deref() {
        Ok("true" | "yes" | "on" | "1") => Ok(true),
        Ok("false" | "no" | "off" | "0" | "") => Ok(false),
        _ => Err(node.flaw("expected true or false")),
    }
}

/// An empty list asks for no tools, and so does a key with nothing after it.
pub(super) fn skills(node: &Node) -> Result<Option<Vec<String>>, ParseError> {
    let mut skills = names(node)?;
    skills.retain(|skill| skill != "none");
    let is_all = |skill: &String| matches!(skill.as_str(), "all" | "default" | registry::ANY);
    Ok((!skills.iter().any(is_all)).then_some(skills))
}

/// A list of names or of `{name, description}`, or names with commas between them.
pub(super) fn names(node: &Node) -> Result<Vec<String>, ParseError> {
    let items = match &node.shape {
        Shape::List(items) => items.as_slice(),
        _ => std::slice::from_ref(node),
    };
    let mut typed = Vec::new();
    for item in items {
        let refuse = || item.flaw("expected a list of names, or of `name` and `description`");
        let named = match &item.shape {
            Shape::Map(entries) => {
                let is_other = |entry: &&Entry| !matches!(&*entry.key, "name" | "description");
                if let Some(other) = entries.iter().find(is_other) {
                    let key = text::one_line(text::head(&other.key, 80));
                    return Err(other.flaw(format!(
                        "unknown key `{key}`: an item has only `name` and `description`"
                    )));
                }
                let name = entries.iter().find(|entry| entry.key == "name");
                &name.ok_or_else(refuse)?.value
            }
            _ => item,
        };
        let name = line(named, LINE_BYTES).map_err(|_| refuse())?;
        // A colon with no space, or a list that lost its indent, makes one long name.
        let is_mangled = |name: &String| {
            name.contains('：') || name.starts_with("name:") || name.contains(" - ")
        };
        if name.as_ref().is_some_and(is_mangled) {
            return Err(refuse());
        }
        typed.extend(name.map(|name| name.replace('、', ",")));
    }
    match registry::capabilities(typed) {
        names if names.len() > MOST_NAMES => {
            Err(node.flaw(format!("more than the limit of {MOST_NAMES} names")))
        }
        names => Ok(names),
    }
}

/// A line of text, as `parse` reads it.
pub(super) fn parsed<T>(
    node: &Node,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, ParseError> {
    let typed = line(node, LINE_BYTES)?;
    let read = typed.as_deref().map(parse).transpose();
    read.map_err(|why| node.flaw(why))
}

pub(super) fn days(node: &Node) -> Result<Option<[bool; 7]>, ParseError> {
    let typed = names(node)?;
    if matches!(&node.shape, Shape::List(items) if items.is_empty()) {
        return Err(node.flaw("no days, or all? Write `active: false`, or `days: daily`"));
    }
    let days = (!typed.is_empty()).then(|| hours::days(&typed));
    days.transpose().map_err(|why| node.flaw(why))
}

/// A list of words, or a map from each to its weight.
pub(super) fn keywords(node: &Node) -> Result<Vec<Keyword>, ParseError> {
    let weighted = |entry: &Entry| {
        let weight = number(&entry.value, 1.0)?.unwrap_or(1.0);
        Keyword::new(&entry.key, weight).map_err(|why| entry.flaw(why))
    };
    let mut all = Vec::new();
    for item in crate::format::keys::items(node) {
        if let Shape::Map(entries) = &item.shape {
            all.extend(
                entries
                    .iter()
                    .map(weighted)
                    .collect::<Result<Vec<_>, _>>()?,
            );
            continue;
        }
        for typed in names(item)? {
            if typed
                .split_once(':')
                .is_some_and(|(_, weight)| weight.parse::<f64>().is_ok())
            {
                return Err(
                    item.flaw("a weight needs a space after its colon, as in `deploy: 0.5`")
                );
            }
            if typed.contains([';', '；', '|']) {
                return Err(item.flaw("keywords are parted by commas, as in [outage, deploy]"));
            }
            all.push(Keyword::new(&typed, 1.0).map_err(|why| item.flaw(why))?);
        }
    }
    match all.len() {
        0..=MOST_NAMES => Ok(all),
        _ => Err(node.flaw(format!("more than the limit of {MOST_NAMES} keywords"))),
    }
}
