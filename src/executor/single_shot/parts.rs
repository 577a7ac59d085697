//! For a task with `split`: asks about its background part by part, when that exceeds the model's context.
//!
//! A server refuses a prompt that is too long at no cost, so parts are halved until one is taken.
//! Each answer is checkpointed, and is paid for only once.

use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::prompt::{Goal, Stage};
use super::{AnswerError, Work};
use crate::executor::background::Source;
use crate::executor::brief::Brief;
use crate::executor::meter::BYTES_PER_TOKEN;
use crate::format::transcript::{Entry, Kind};
use crate::format::{document, ids, text};
use crate::llm::{CUT_OFF, Media, Shape};

const SMALLEST_PART_BYTES: usize = 500;
/// If the task's own text is what is too long, each part is asked with this much of its start and its end.
const TASK_BYTES: usize = 2_000;
const LEAD_BYTES: usize = 1_200;
/// The quotes around a piece, and the words that say which piece it is.
const FRAME_BYTES: usize = 60;

/// A place in the sources: an index, and a byte of that source's text.
type Cursor = (usize, usize);

/// The parts of one background that have been answered. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The size of a part that the model took.
    part_bytes: usize,
    answers: Vec<Answer>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    /// What the part held.
    about: String,
    end: Cursor,
    text: String,
}

impl Work<'_> {
    /// The brief with an answer for each part in place of its sources. `why` is how it overflowed.
    pub(super) async fn in_parts(&self, why: &str) -> Result<Brief, AnswerError> {
        let mut brief = Brief::clone(&self.brief);
        let mut sources = std::mem::take(&mut brief.sources);
        sources.retain(|source| source.is_needed);
        let mut sources = Vec::from_iter(sources.into_iter().flat_map(with_media_apart));
        let mut answers = self.answer_all(&brief, &sources, why).await;
        if let Err(AnswerError::Overflow(_)) = answers
            && let Some(task) = take_long_text(&mut brief)
        {
            sources.push(task);
            answers = self.answer_all(&brief, &sources, why).await;
        }
        let answers = answers.map_err(|error| match error {
            AnswerError::Overflow(why) => AnswerError::Unfit(format!(
                "not even one part fits, and a picture or a scan can't be cut; use a model with a larger context, or attach smaller files: {why}"
            )),
            other => other,
        })?;
        brief.sources = Vec::from_iter((1..).zip(answers).map(|(number, answer)| Source {
            label: format!("Answer for part {number}, which held {}", answer.about),
            text: answer.text,
            is_needed: true,
            ..Source::default()
        }));
        // Answers are combined in parts too, if need be. That ends only if they keep getting shorter.
        if self.stage == Stage::Combined && size(&brief.sources) > size(&sources) / 4 * 3 {
            return Err(AnswerError::Unfit(format!(
                "the answers for its parts are together too long to combine; ask for less, or make a task of each part: {why}"
            )));
        }
        Ok(brief)
    }

    async fn answer_all(
        &self,
        brief: &Brief,
        sources: &[Source],
        why: &str,
    ) -> Result<Vec<Answer>, AnswerError> {
        let task_bytes = brief.input.len() + brief.context.as_ref().map_or(0, String::len);
        // Each part repeats the task, so parts that are far smaller than it would multiply the cost.
        let smallest_bytes = SMALLEST_PART_BYTES.max(task_bytes.saturating_sub(TASK_BYTES) / 4);
        let listed = self.model.prompt_tokens().unwrap_or(u64::MAX) as usize;
        let listed_bytes = listed
            .saturating_mul(BYTES_PER_TOKEN)
            .saturating_sub(task_bytes);
        let name = checkpoint_part(brief, sources);
        let mut progress = self.saved(&name).await.unwrap_or(Progress {
            part_bytes: (size(sources) / 5 * 3).min(listed_bytes),
            answers: Vec::new(),
        });
        // A part may leave no room for its answer. That is paid for, so it is tried only a few times.
        let (mut why, mut halvings) = (why.to_owned(), 0);
        loop {
            let start = progress.answers.last().map_or((0, 0), |answer| answer.end);
            if start.0 >= sources.len() && !sources.is_empty() {
                return Ok(progress.answers);
            } else if progress.part_bytes < smallest_bytes {
                return Err(AnswerError::Overflow(why));
            }
            let (mut part, end) = cut(sources, start, progress.part_bytes);
            let number = progress.answers.len() + 1;
            let goal = Goal {
                path: None,
                shape: &Shape::Text,
                terse: self.model.is_embedded(),
                stage: Stage::Part(number),
            };
            let about = describe(&part);
            part.splice(..0, lead(sources, start, progress.part_bytes / 8));
            let text = match self.call(brief, &part, &goal, None).await {
                Err(AnswerError::Overflow(refusal)) => {
                    (progress.part_bytes, why) = (progress.part_bytes / 2, refusal);
                    continue;
                }
                Err(AnswerError::Task(why))
                    if why == CUT_OFF
                        && progress.part_bytes / 2 >= smallest_bytes
                        && halvings < 2 =>
                {
                    (progress.part_bytes, halvings) = (progress.part_bytes / 2, halvings + 1);
                    continue;
                }
                reply => reply?,
            };
            if let Some((_, attempt)) = self.payer {
                attempt.note(Entry::new(Kind::Note, format!("part {number}: {about}")));
                attempt.note(Entry::new(Kind::Said, &text));
            }
            progress.answers.push(Answer { about, end, text });
            if self.save(&name, &progress).await && self.files.is_empty() {
                self.paid.store(false, Ordering::Relaxed);
            }
        }
    }
}

/// A source's text, and then each of its pictures and excerpts, so that they can go into different parts.
fn with_media_apart(mut source: Source) -> Vec<Source> {
    if source.text.is_empty() && source.media.len() <= 1 {
        return vec![source];
    }
    let media = std::mem::take(&mut source.media).into_iter();
    let apart = Vec::from_iter(media.map(|media| Source {
        label: format!("{}, in {}", media.name, source.label),
        media: vec![media],
        is_needed: true,
        ..Source::default()
    }));
    [vec![source], apart].concat()
}

/// Takes a long `input` and `context` out of `brief`, and leaves their start and their end.
fn take_long_text(brief: &mut Brief) -> Option<Source> {
    let mut whole = brief.input.clone();
    whole.extend(
        brief
            .context
            .as_ref()
            .map(|it| format!("\n\nContext: {it}")),
    );
    if whole.len() <= TASK_BYTES {
        return None;
    }
    (brief.input, brief.context) = (text::abridge(&brief.input, TASK_BYTES), None);
    Some(Source {
        label: "The whole text of the task".to_owned(),
        text: whole,
        is_needed: true,
        ..Source::default()
    })
}

/// The part that begins at `start`, and where it ends. A source is cut only if it alone exceeds `room_bytes`.
fn cut(
    sources: &[Source],
    (mut index, mut offset): Cursor,
    room_bytes: usize,
) -> (Vec<Source>, Cursor) {
    let (mut part, mut left_bytes) = (Vec::new(), room_bytes);
    while let Some(source) = sources.get(index) {
        let rest = &source.text[offset..];
        let media = if offset == 0 { &source.media[..] } else { &[] };
        let frame_bytes = source.label.len() + FRAME_BYTES + Media::weight_bytes(media);
        if frame_bytes + rest.len() > left_bytes && !part.is_empty() {
            break;
        }
        let piece = up_to_a_break(
            rest,
            left_bytes.saturating_sub(frame_bytes).max(room_bytes / 2),
        );
        let (end, all) = (offset + piece.len(), source.text.len());
        part.push(Source {
            label: match piece.len() == all {
                true => source.label.clone(),
                false => format!("{}, bytes {} to {end} of {all}", source.label, offset + 1),
            },
            text: piece.to_owned(),
            media: media.to_vec(),
            is_needed: true,
            ..Source::default()
        });
        if end < all {
            return (part, (index, end));
        }
        left_bytes = left_bytes.saturating_sub(frame_bytes + piece.len());
        (index, offset) = (index + 1, 0);
    }
    (part, (index, 0))
}

/// For a part that begins inside a source: how that source starts, and the header of the last table
/// before the part. Without its title and its columns' names, a piece may mean nothing.
fn lead(sources: &[Source], (index, offset): Cursor, max_bytes: usize) -> Option<Source> {
    let source = sources.get(index).filter(|_| offset > 0)?;
    let before = &source.text[..offset];
    let start = up_to_a_break(before, max_bytes.min(LEAD_BYTES));
    let rule = before.rfind("\n| ---").or(before.rfind("\n|---"));
    let header = rule
        .filter(|at| *at > start.len())
        .and_then(|at| before[..at].lines().last());
    let lines = start
        .lines()
        .chain(header.map(|it| text::head(it, max_bytes)));
    Some(Source {
        label: format!(
            "Only so that you know what follows, and already answered for: earlier lines of {}",
            source.label
        ),
        text: lines.map(|line| format!("> {line}\n")).collect(),
        is_needed: true,
        ..Source::default()
    })
}

/// At most `max_bytes` of `text`. If that isn't all, it ends with a paragraph, a line, a sentence or a word.
fn up_to_a_break(text: &str, max_bytes: usize) -> &str {
    let head = text::head(text, max_bytes);
    let end =
        |mark: &&str| Some(head.rfind(*mark)? + mark.len()).filter(|at| *at > max_bytes / 4 * 3);
    match ["\n\n", "\n", ". ", "。", " "].iter().find_map(end) {
        Some(end) if head.len() < text.len() => &head[..end],
        _ => head,
    }
}

fn describe(part: &[Source]) -> String {
    let label = |source: &Source| text::abridge(&source.label, 160);
    match part {
        [first, _, .., last] => format!(
            "{} documents, from {} to {}",
            part.len(),
            label(first),
            label(last)
        ),
        few => Vec::from_iter(few.iter().map(label)).join(" and "),
    }
}

fn size(sources: &[Source]) -> usize {
    sources
        .iter()
        .map(|source| source.size() + FRAME_BYTES)
        .sum()
}

/// The name under which the answers are saved. It changes with anything that they depend on.
fn checkpoint_part(brief: &Brief, sources: &[Source]) -> String {
    let sources = Vec::from_iter(sources.iter().map(|it| (&it.label, &it.text, &it.media)));
    let asked = (
        &brief.input,
        &brief.context,
        &brief.note,
        &brief.schema,
        sources,
    );
    format!(
        "parts-{}.json",
        ids::digest(document::raw(&asked).get(), 16)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_piece_comes_with_its_documents_start_and_its_tables_header() {
        let rows = "| 1 | 2 |\n".repeat(50);
        let text = format!(
            "Layoffs\n{}| Notice | Effective |\n| --- | --- |\n{rows}",
            "Words.\n".repeat(50)
        );
        let sources = [Source {
            text,
            ..Source::default()
        }];
        assert!(lead(&sources, (0, 0), 16).is_none());
        let lead = lead(&sources, (0, 700), 30).unwrap().text;
        assert!(
            lead.starts_with("> Layoffs\n") && lead.ends_with("> | Notice | Effective |\n"),
            "{lead}"
        );
    }

    #[test]
    fn the_excerpts_of_a_long_scan_go_into_different_parts() {
        let excerpt = |number: u32| Media::new(&number.to_string(), "application/pdf", b"", 10);
        let sources = with_media_apart(Source {
            text: "Its other pages.".to_owned(),
            media: Vec::from_iter((0..5).map(excerpt)),
            ..Source::default()
        });
        let room_bytes = Media::weight_bytes(&[excerpt(0), excerpt(1)]) + 1_000;
        let (mut at, mut parts) = ((0, 0), Vec::new());
        while at.0 < sources.len() {
            let part;
            (part, at) = cut(&sources, at, room_bytes);
            parts.push(String::from_iter(
                part.iter().flat_map(|it| &it.media).map(|it| &*it.name),
            ));
        }
        assert_eq!(parts, ["01", "23", "4"]);
    }

    #[test]
    fn the_parts_hold_every_byte_once_and_in_order() {
        let mut random = fastrand::Rng::with_seed(18);
        let words = ["word", " ", "\n", "\n\n", "。", "合同", ". "];
        for _ in 0..300 {
            let source = |_| Source {
                label: "x".repeat(random.usize(..700)),
                text: (0..random.usize(..2_000))
                    .map(|_| words[random.usize(..7)])
                    .collect(),
                ..Source::default()
            };
            let sources = Vec::from_iter((0..6).map(source));
            let (mut at, mut seen) = ((0, 0), String::new());
            while at.0 < sources.len() {
                let room_bytes = random.usize(SMALLEST_PART_BYTES..9_000);
                let (part, end) = cut(&sources, at, room_bytes);
                assert!(end > at);
                assert!(part.iter().map(|it| it.text.len()).sum::<usize>() <= room_bytes);
                seen.extend(part.into_iter().map(|it| it.text));
                at = end;
            }
            assert_eq!(
                seen,
                String::from_iter(sources.into_iter().map(|it| it.text))
            );
        }
    }
}
