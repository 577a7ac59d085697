//! The chat formats that the embedded model can speak.

use crate::llm::{Role, Turn};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Template {
    ChatMl,
    Llama3,
    Zephyr,
}

/// Markers are kept apart from text, so that a task which quotes a marker can't end its own turn.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Marker(&'static str),
    Text(String),
}

impl Template {
    /// Tells the format from the markers in a model's Jinja template.
    pub(super) fn recognise(jinja: &str) -> Option<Template> {
        let has = |marker| jinja.contains(marker);
        if has("<|im_start|>") && has("<|im_end|>") {
            Some(Template::ChatMl)
        } else if has("<|start_header_id|>") {
            Some(Template::Llama3)
        } else if has("<|user|>") && has("<|assistant|>") && !has("<|end|>") {
            Some(Template::Zephyr)
        } else {
            None
        }
    }

    pub(super) fn end_of_turn(self) -> &'static str {
        match self {
            Template::ChatMl => "<|im_end|>",
            Template::Llama3 => "<|eot_id|>",
            Template::Zephyr => "</s>",
        }
    }

    /// The conversation, up to where the assistant's reply begins.
    pub(super) fn render(self, turns: &[Turn]) -> Vec<Piece> {
        let mut pieces = Vec::new();
        if self == Template::Llama3 {
            pieces.push(Piece::Marker("<|begin_of_text|>"));
        }
        for turn in turns {
            pieces.extend(self.open(turn.role, &turn.text));
            pieces.push(Piece::Marker(self.end_of_turn()));
            if self != Template::Llama3 {
                pieces.push(Piece::Text("\n".into()));
            }
        }
        pieces.extend(self.open(Role::Assistant, ""));
        pieces
    }

    fn open(self, role: Role, text: &str) -> Vec<Piece> {
        let role = role.as_str();
        match self {
            Template::ChatMl => {
                vec![
                    Piece::Marker("<|im_start|>"),
                    Piece::Text(format!("{role}\n{text}")),
                ]
            }
            Template::Llama3 => vec![
                Piece::Marker("<|start_header_id|>"),
                Piece::Text(role.into()),
                Piece::Marker("<|end_header_id|>"),
                Piece::Text(format!("\n\n{text}")),
            ],
            Template::Zephyr => vec![Piece::Text(format!("<|{role}|>\n{text}"))],
        }
    }
}
