//! One tree object, read and written in place.
//!
//! A commit changes a few items of large folders, so the rest must cost almost nothing. libgit2 would allocate
//! each item, and its tree builder needs each to be written to disk first, as a loose object.

use std::cmp::Ordering;
use std::collections::HashMap;

use git2::{ObjectType, Odb, OdbObject, Oid};

use super::{GitError, GitErrorKind};

pub(super) const FOLDER: i32 = 0o040_000;
pub(super) const FILE: i32 = 0o100_644;
pub(super) const EXECUTABLE: i32 = 0o100_755;
const KIND: i32 = 0o170_000;

/// An item's mode and object.
pub(super) type Target = (i32, Oid);

pub(super) struct Listing<'a>(Option<OdbObject<'a>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Item<'a> {
    id: &'a [u8],
    mode: i32,
    pub(super) name: &'a [u8],
}

impl<'a> Listing<'a> {
    /// With no tree, the listing is empty.
    pub(super) fn read(odb: &'a Odb<'_>, tree: Option<Oid>) -> Result<Self, GitError> {
        Ok(Self(tree.map(|tree| odb.read(tree)).transpose()?))
    }

    pub(super) fn items(&self) -> Result<Vec<Item<'_>>, GitError> {
        let Some(tree) = &self.0 else {
            return Ok(Vec::new());
        };
        let items = (tree.kind() == ObjectType::Tree).then(|| parse(tree.data()));
        items.flatten().ok_or_else(|| {
            let cause = format!("the object {} is not a folder's listing", tree.id());
            GitError::new(GitErrorKind::Damaged, cause)
        })
    }
}

impl<'a> Item<'a> {
    pub(super) fn new(name: &'a [u8], mode: i32, oid: &'a Oid) -> Self {
        let id = oid.as_bytes();
        Self { id, mode, name }
    }

    pub(super) fn target(&self) -> Target {
        (
            self.mode,
            Oid::from_bytes(self.id).expect("it has an id's length"),
        )
    }

    /// Git sorts a folder as if its name ended in a slash.
    fn order(&self, other: &Self) -> Ordering {
        let shared = self.name.len().min(other.name.len());
        let next =
            |it: &Self| (it.name.get(shared).copied()).or((it.mode == FOLDER).then_some(b'/'));
        (self.name[..shared].cmp(&other.name[..shared])).then_with(|| next(self).cmp(&next(other)))
    }
}

/// Each item is its mode in octal, a space, its name, a NUL and its id.
fn parse(mut rest: &[u8]) -> Option<Vec<Item<'_>>> {
    let mut items = Vec::with_capacity(rest.len() / 40);
    while !rest.is_empty() {
        let (head, tail) = rest.split_at(memchr::memchr(0, rest)?);
        let (digits, name) = head.split_at(head.iter().take(8).position(|byte| *byte == b' ')?);
        let mode = (digits.iter()).fold(0, |mode, digit| mode << 3 | i32::from(digit & 7));
        // Old versions of git stored more of a file's permissions.
        let mode = match mode & KIND {
            kind if kind != FILE & KIND => kind,
            _ if mode & 0o100 == 0 => FILE,
            _ => EXECUTABLE,
        };
        let (id, name) = (tail.get(1..21)?, &name[1..]);
        items.push(Item { id, mode, name });
        rest = &tail[21..];
    }
    Some(items)
}

pub(super) fn encode(mut items: Vec<Item<'_>>) -> Vec<u8> {
    items.sort_by(Item::order);
    let mut tree = Vec::with_capacity(items.iter().map(|item| item.name.len() + 28).sum());
    for Item { id, mode, name } in items {
        let digits = [15, 12, 9, 6, 3, 0].map(|shift| b'0' + (mode >> shift & 7) as u8);
        for part in [
            &digits[usize::from(mode == FOLDER)..],
            b" ",
            name,
            b"\0",
            id,
        ] {
            tree.extend_from_slice(part);
        }
    }
    tree
}

/// Each name whose item differs, with what it was and what it is.
pub(super) fn differences<'a>(
    old: Vec<Item<'a>>,
    new: Vec<Item<'a>>,
) -> Vec<(&'a [u8], Option<Target>, Option<Target>)> {
    let (mut old, mut gone, mut added) = (old.iter().peekable(), HashMap::new(), Vec::new());
    for item in &new {
        while let Some(passed) = old.next_if(|it| *it != item && it.order(item).is_le()) {
            gone.insert(passed.name, passed.target());
        }
        if old.next_if_eq(&item).is_none() {
            added.push(item);
        }
    }
    gone.extend(old.map(|it| (it.name, it.target())));
    // Pairing by name finds a file that became a folder, and doesn't rely on the trees being in order.
    let paired = added
        .iter()
        .map(|it| (it.name, gone.remove(it.name), Some(it.target())));
    let mut pairs = Vec::from_iter(paired.filter(|(_, before, after)| before != after));
    pairs.extend(
        gone.into_iter()
            .map(|(name, before)| (name, Some(before), None)),
    );
    pairs
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Names that sort differently as files and as folders.
    const NAMES: [&str; 7] = ["a", "a-b", "a.json", "a0", "ab", "b", "\u{e9}"];

    fn some_folder(random: &mut fastrand::Rng) -> BTreeMap<&'static [u8], Target> {
        let modes = [FOLDER, FILE, EXECUTABLE, 0o120_000, 0o160_000];
        let item = |name: &'static str| {
            let id = Oid::from_bytes(&[random.u8(1..3); 20]).unwrap();
            Some((name.as_bytes(), (*modes.get(random.usize(..7))?, id)))
        };
        NAMES.into_iter().filter_map(item).collect()
    }

    fn items<'a>(folder: &'a BTreeMap<&[u8], Target>) -> Vec<Item<'a>> {
        let items = folder.iter();
        Vec::from_iter(items.map(|(name, (mode, id))| Item::new(name, *mode, id)))
    }

    #[test]
    fn two_folders_differ_in_the_same_names_whether_or_not_they_are_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (old, new) = (some_folder(&mut random), some_folder(&mut random));
            let pairs = NAMES.map(|name| {
                let name = name.as_bytes();
                (name, old.get(name).copied(), new.get(name).copied())
            });
            let expected = Vec::from_iter(pairs.into_iter().filter(|it| it.1 != it.2));
            let trees = [encode(items(&old)), encode(items(&new))];
            let [old, mut new] = trees.each_ref().map(|tree| parse(tree).unwrap());
            for _ in 0..2 {
                let mut found = differences(old.clone(), new.clone());
                found.sort();
                assert_eq!(found, expected);
                random.shuffle(&mut new);
            }
        }
    }

    #[test]
    fn a_folder_is_encoded_as_git_encodes_it() {
        let id = Oid::from_bytes(&[7; 20]).unwrap();
        let items = [("a", FOLDER), ("a0", EXECUTABLE), ("a.json", FILE)];
        let items = items.map(|(name, mode)| Item::new(name.as_bytes(), mode, &id));
        let heads = ["100644 a.json\0", "40000 a\0", "100755 a0\0"];
        let expected = heads.map(|head| [head.as_bytes(), id.as_bytes()].concat());
        assert_eq!(encode(items.to_vec()), expected.concat());
    }

    #[test]
    fn an_old_mode_is_read_as_a_plain_one_and_a_cut_tree_is_refused() {
        let tree = [&b"100664 a\0"[..], &[7; 20]].concat();
        assert_eq!(parse(&tree).unwrap()[0].mode, FILE);
        assert!((1..tree.len()).all(|end| parse(&tree[..end]).is_none()));
    }
}
