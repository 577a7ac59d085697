//! A flow's parameters, and the values given for them in a run.

use serde_json::{Number, Value, json};

use super::{Flow, hint, keys, template};
use crate::format::document::{ParseError, Place};
use crate::format::yaml::{Node, Shape};
use crate::format::{limits, text};

const MOST: usize = 100;
const KEYS: &[&str] = &["name", "description", "default", "required"];

/// A value for each of a flow's parameters.
pub(crate) type Values = serde_json::Map<String, Value>;

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(crate) description: String,
    /// A parameter with no default is required.
    pub(crate) default: Option<Value>,
    pub(super) place: Option<Place>,
}

impl Parameter {
    pub(super) fn to_json(&self) -> Value {
        match &self.default {
            Some(default) => json!({"description": self.description, "default": default}),
            None => json!({"description": self.description, "required": true}),
        }
    }

    /// Parses `typed` as the default's type. As text, `false` would be truthy and `3` would fail in
    /// `range()`.
    fn value(&self, typed: &str) -> Result<Value, String> {
        let expected = |kind| format!("the parameter `{}` takes {kind}", self.name);
        let json = || serde_json::from_str::<Value>(typed).ok();
        match &self.default {
            None if typed.trim().is_empty() => Err(expected("a value that isn't empty")),
            Some(Value::Bool(_)) => {
                (flag(typed).map(Value::from)).ok_or_else(|| expected("true or false"))
            }
            Some(Value::Number(_)) => (typed.trim().parse().is_ok_and(f64::is_finite))
                .then(|| number_or_text(typed.trim()))
                .ok_or_else(|| expected("a number")),
            Some(Value::Array(_)) => (json().filter(Value::is_array))
                .ok_or_else(|| expected("a JSON list, such as [\"a\", \"b\"]")),
            Some(Value::Object(_)) => {
                (json().filter(Value::is_object)).ok_or_else(|| expected("a JSON object"))
            }
            _ => Ok(typed.into()),
        }
    }
}

impl Flow {
    /// The value of each parameter, given or default. If a name is given twice, the later value wins.
    pub(crate) fn values(&self, given: &[(String, String)]) -> Result<Values, String> {
        let known = || self.parameters.iter().map(|each| each.name.as_str());
        if let Some((name, _)) = (given.iter()).find(|(name, _)| known().all(|it| it != name)) {
            return Err(format!(
                "the flow {} has no parameter `{}`: {}",
                self.name,
                text::head(name, 60),
                hint(name, known())
            ));
        }
        if given.iter().map(|it| it.1.len() as u64).sum::<u64>() > limits::YAML_BYTES {
            let what = "the text of all parameters";
            return Err(limits::too_large(what, limits::YAML_BYTES));
        }
        let (mut values, mut missing) = (Values::new(), Vec::new());
        for parameter in &self.parameters {
            let Parameter { name, .. } = parameter;
            let typed = given.iter().rfind(|(key, _)| key == name);
            let value = typed.map(|(_, typed)| parameter.value(typed)).transpose()?;
            match value.or_else(|| parameter.default.clone()) {
                Some(value) => drop(values.insert(name.clone(), value)),
                None if parameter.description.is_empty() => missing.push(format!("`{name}`")),
                None => missing.push(format!("`{name}` ({})", parameter.description)),
            }
        }
        if missing.is_empty() {
            return Ok(values);
        }
        Err(format!(
            "the flow {} needs a value for {}; give each with --set NAME=VALUE",
            self.name,
            text::abridge(&missing.join(", "), 600)
        ))
    }
}

/// A map from name to parameter, or a list of names or of parameters.
pub(super) fn read(node: &Node) -> Result<Vec<Parameter>, ParseError> {
    let listed: Vec<_> = match &node.shape {
        Shape::Map(entries) => (entries.iter())
            .map(|entry| (Some(entry.key.as_str()), Some(&entry.value), entry.place))
            .collect(),
        _ => (keys::items(node).iter())
            .map(|item| {
                (
                    item.text(),
                    item.text().is_none().then_some(item),
                    item.place,
                )
            })
            .collect(),
    };
    if listed.len() > MOST {
        return Err(node.flaw(format!("more than the limit of {MOST} parameters")));
    }
    let mut parameters: Vec<Parameter> = Vec::new();
    for (name, body, place) in listed {
        let mut parameter = Parameter {
            name: name.unwrap_or_default().trim().to_owned(),
            description: String::new(),
            default: None,
            place,
        };
        body.map(|body| describe(&mut parameter, body))
            .transpose()?;
        template::check_name(&parameter.name).map_err(|cause| ParseError { place, cause })?;
        if parameters.iter().any(|other| other.name == parameter.name) {
            let cause = format!("two parameters have the name `{}`", parameter.name);
            return Err(ParseError { place, cause });
        }
        parameters.push(parameter);
    }
    Ok(parameters)
}

fn describe(parameter: &mut Parameter, body: &Node) -> Result<(), ParseError> {
    match &body.shape {
        Shape::Null => {}
        Shape::Scalar(_, Value::String(_)) => {
            return Err(body.flaw(
                "is this the parameter's default or its description? Put it under `default:` or `description:`",
            ));
        }
        Shape::Scalar(..) | Shape::List(_) => parameter.default = Some(default(body)),
        Shape::Map(_) => {
            let known = &KEYS[usize::from(!parameter.name.is_empty())..];
            let keyed = keys::read(body, "a parameter", known)?;
            parameter.name.push_str(keys::trimmed(&keyed, "name")?);
            parameter.description = keys::trimmed(&keyed, "description")?.to_owned();
            parameter.default = keyed.get("default").copied().map(default);
            if let Some(node) = keyed.get("required") {
                let is_required = node.text().and_then(flag);
                if !is_required.ok_or_else(|| node.flaw("`required` must be true or false"))? {
                    parameter.default.get_or_insert_with(|| "".into());
                }
            }
        }
    }
    Ok(())
}

fn default(node: &Node) -> Value {
    match &node.shape {
        Shape::Scalar(typed, Value::Number(_)) => number_or_text(typed),
        Shape::List(items) => items.iter().map(default).collect(),
        Shape::Map(entries) => (entries.iter())
            .map(|entry| (&entry.key, default(&entry.value)))
            .collect(),
        _ => node.json(),
    }
}

/// Gives a number only if it prints exactly as typed. `1.10` stays text, since it may be a version.
fn number_or_text(typed: &str) -> Value {
    let number = typed.parse::<Number>().ok();
    let number = number.filter(|number| number.to_string() == typed);
    number.map_or_else(|| typed.into(), Value::Number)
}

fn flag(word: &str) -> Option<bool> {
    match word.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}
