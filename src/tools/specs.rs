//! What a model is told about the built-in tools: the doc comments of each tool's arguments.

use std::collections::HashMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde_json::json;

use super::{
    computer, episodes, files, hiring, memory, notes, notify, reminders, talk, tasks, time, toolbox,
};
use crate::json_schema;
use crate::llm::ToolSpec;

static GROUPS: LazyLock<HashMap<&str, Vec<ToolSpec>>> = LazyLock::new(|| {
    HashMap::from([
        (
            "files",
            vec![
                tool::<files::Read>("read_file"),
                tool::<files::Write>("write_file"),
                tool::<files::Edit>("edit_file"),
                tool::<files::List>("list_files"),
                tool::<files::Search>("search_files"),
            ],
        ),
        ("shell", vec![tool::<computer::Command>("run_command")]),
        (
            "computer",
            vec![
                tool::<computer::ComputerStatus>("computer_status"),
                tool::<computer::RebootComputer>("reboot_computer"),
                tool::<computer::ListComputers>("list_computers"),
            ],
        ),
        ("time", vec![tool::<time::GetTime>("get_time")]),
        (
            "tasks",
            vec![
                tool::<tasks::CreateTask>("create_task"),
                tool::<tasks::ListTasks>("list_tasks"),
                tool::<tasks::WaitForSubtasks>("wait_for_subtasks"),
                tool::<tasks::EditTask>("edit_task"),
                tool::<tasks::CancelTask>("cancel_task"),
            ],
        ),
        ("ask", vec![tool::<toolbox::Ask>("ask_person")]),
        (
            "memory",
            vec![
                tool::<memory::Recall>("recall_preference"),
                tool::<memory::Record>("record_preference"),
                tool::<episodes::Search>("search_memory"),
                tool::<memory::Find>("find_patterns"),
            ],
        ),
        (
            "notes",
            vec![
                tool::<notes::Write>("write_note"),
                tool::<notes::Edit>("edit_note"),
                tool::<notes::ListNotes>("list_notes"),
                tool::<notes::Read>("read_note"),
            ],
        ),
        (
            "reminders",
            vec![
                tool::<reminders::Set>("set_reminder"),
                tool::<reminders::ListReminders>("list_reminders"),
                tool::<reminders::Edit>("edit_reminder"),
                tool::<reminders::Delete>("delete_reminder"),
            ],
        ),
        (
            "talk",
            vec![
                tool::<talk::Talk>("talk"),
                tool::<talk::ListColleagues>("list_colleagues"),
            ],
        ),
        (
            "hiring",
            vec![
                tool::<hiring::Hire>("hire"),
                tool::<hiring::Activate>("activate_role"),
                tool::<hiring::ListHires>("list_hires"),
            ],
        ),
        ("rest", vec![tool::<time::Rest>("take_rest")]),
        ("notify", vec![tool::<notify::Notify>("notify")]),
        ("context", vec![tool::<toolbox::Reread>("read_result")]),
    ])
});

pub(super) fn of(group: &str) -> Vec<ToolSpec> {
    GROUPS.get(group).cloned().unwrap_or_default()
}

/// The tool `name`, whose arguments are a `T`.
pub(super) fn tool<T: JsonSchema>(name: &str) -> ToolSpec {
    let (description, mut parameters) = json_schema::of_tool::<T>();
    // Some providers refuse this keyword. An unknown argument is refused when the tool is called.
    parameters.shift_remove("additionalProperties");
    let properties = parameters["properties"]
        .as_object_mut()
        .into_iter()
        .flatten();
    for property in properties.filter_map(|(_, property)| property.as_object_mut()) {
        property.shift_remove("additionalProperties");
    }
    parameters.entry("required").or_insert(json!([]));
    ToolSpec {
        name: name.to_owned(),
        description,
        parameters: parameters.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_schema_has_a_keyword_that_some_provider_refuses() {
        for spec in GROUPS.values().flatten() {
            let schema = spec.parameters.to_string();
            for keyword in ["additionalProperties", "$ref", "anyOf", "null", "format"] {
                assert!(
                    !schema.contains(&format!("\"{keyword}\"")),
                    "{}: {schema}",
                    spec.name
                );
            }
            assert!(!spec.description.is_empty(), "{}", spec.name);
            assert!(spec.parameters["properties"].is_object(), "{}", spec.name);
        }
    }
}
