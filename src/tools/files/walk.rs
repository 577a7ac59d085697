//! Lists and searches a tree of files, within bounds and following no link.

use std::collections::VecDeque;
use std::path::PathBuf;

use cap_std::fs::FileType;
use regex::Regex;

use super::place::{Place, explain};
use crate::format::text;

const LISTED_ENTRIES: usize = 500;
const SEARCHED_ENTRIES: usize = 50_000;
const SEARCHED_BYTES: usize = 256 << 20;
const SEARCHED_FILE_BYTES: u64 = 8 << 20;
const MATCHES: usize = 200;
const LINE_BYTES: usize = 300;

pub(super) fn list(place: &Place, depth: usize) -> Result<String, String> {
    let (entries, is_cut) = walk(place, depth, LISTED_ENTRIES)?;
    let line = |(path, kind): &(PathBuf, FileType)| {
        let name = place.show(path);
        match place.root.symlink_metadata(path) {
            _ if kind.is_dir() => format!("{name}/"),
            _ if kind.is_symlink() => format!("{name} (a link)"),
            Ok(found) if kind.is_file() => {
                format!("{name} ({})", text::count(found.len() as usize, "byte"))
            }
            _ => name,
        }
    };
    let mut lines: Vec<_> = entries.iter().map(line).collect();
    if is_cut {
        lines.push(format!(
            "[stopped at {LISTED_ENTRIES} entries; list a subfolder]"
        ));
    } else if lines.is_empty() {
        lines.push("[an empty folder]".to_owned());
    }
    Ok(lines.join("\n"))
}

pub(super) fn search(place: &Place, pattern: &Regex) -> Result<String, String> {
    let (entries, mut is_cut) = walk(place, usize::MAX, SEARCHED_ENTRIES)?;
    let (mut lines, mut bytes_read, mut unread) = (Vec::new(), 0, 0);
    for (path, _) in entries.iter().filter(|(_, kind)| kind.is_file()) {
        let Ok(bytes) = place.read_at(path, SEARCHED_FILE_BYTES) else {
            unread += 1;
            continue;
        };
        let whole = text::decode(&bytes).unwrap_or_default();
        let found = whole.lines().zip(1..).filter_map(|(line, number)| {
            // Of a long line, show the part around the match.
            let start = pattern.find(line)?.start().saturating_sub(LINE_BYTES / 2);
            let shown = text::head(&line[line.floor_char_boundary(start)..], LINE_BYTES);
            Some(format!("{}:{number}: {shown}", place.show(path)))
        });
        lines.extend(found.take(MATCHES + 1 - lines.len()));
        bytes_read += bytes.len();
        if lines.len() > MATCHES || bytes_read > SEARCHED_BYTES {
            lines.truncate(MATCHES);
            is_cut = true;
            break;
        }
    }
    if lines.is_empty() {
        lines.push("[no matches]".to_owned());
    }
    if is_cut {
        lines.push("[stopped early; give a narrower pattern or path]".to_owned());
    }
    if unread > 0 {
        let files = text::count(unread, "file");
        lines.push(format!(
            "[skipped {files}: unreadable, or over {} MiB]",
            SEARCHED_FILE_BYTES >> 20
        ));
    }
    Ok(lines.join("\n"))
}

/// The `most` entries nearest to the place, sorted, and whether there are more.
fn walk(
    place: &Place,
    depth: usize,
    most: usize,
) -> Result<(Vec<(PathBuf, FileType)>, bool), String> {
    let start = place.root.metadata(&place.path).map_err(explain)?;
    if !start.is_dir() {
        return Ok((vec![(place.path.clone(), start.file_type())], false));
    }
    let mut found = Vec::new();
    let mut folders = VecDeque::from([(place.path.clone(), 1)]);
    while let Some((folder, level)) = folders.pop_front().filter(|_| found.len() <= most) {
        let entries = match place.root.read_dir(&folder) {
            Ok(entries) => entries,
            Err(error) if level == 1 => return Err(explain(error)),
            Err(_) => continue,
        };
        let mut entries: Vec<_> = entries
            .take(SEARCHED_ENTRIES + 1)
            .flatten()
            .filter_map(|entry| Some((folder.join(entry.file_name()), entry.file_type().ok()?)))
            .collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let inner = entries
            .iter()
            .filter(|(path, kind)| kind.is_dir() && level < depth && !path.ends_with(".git"));
        folders.extend(inner.map(|(path, _)| (path.clone(), level + 1)));
        found.append(&mut entries);
    }
    let is_cut = found.len() > most;
    found.truncate(most);
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok((found, is_cut))
}
