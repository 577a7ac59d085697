//! Files that a clone keeps only to save time. One that is missing, cut short or damaged reads as absent.

use std::hash::BuildHasher;
use std::path::Path;

pub(super) fn read(file: &Path) -> Option<Vec<u8>> {
    let mut bytes = std::fs::read(file).ok()?;
    let (content, sum) = bytes.split_last_chunk()?;
    let length = (checksum(content) == *sum).then_some(content.len())?;
    bytes.truncate(length);
    Some(bytes)
}

pub(super) fn write(file: &Path, mut bytes: Vec<u8>) {
    bytes.extend(checksum(&bytes));
    let _ = file.parent().map(std::fs::create_dir);
    let _ = std::fs::write(file, bytes);
}

pub(super) fn push_numbers(bytes: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
    numbers
        .into_iter()
        .for_each(|number| bytes.extend_from_slice(&number.to_le_bytes()));
}

pub(super) fn numbers(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

/// Should another version hash differently, the file is only made again.
fn checksum(bytes: &[u8]) -> [u8; 8] {
    let hash = foldhash::quality::FixedState::default().hash_one(bytes);
    hash.to_le_bytes()
}
