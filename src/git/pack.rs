//! Stores one commit's new objects: a few as loose files, many as one pack.
//!
//! Writing a file per object would take most of a large commit's time. Also, `git push` sends
//! packed objects without compressing them again.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use git2::{ObjectType, Oid, Repository};
use sha1::{Digest, Sha1};

use super::{GitError, GitErrorKind};
use crate::format::ids;

const MOST_LOOSE: usize = 16;
const SMALL_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct NewObjects {
    objects: Vec<(Oid, ObjectType, Arc<[u8]>)>,
    ids: HashSet<Oid>,
}

impl NewObjects {
    pub(super) fn add(&mut self, kind: ObjectType, bytes: Arc<[u8]>) -> Result<Oid, GitError> {
        let hash = Sha1::new()
            .chain_update(format!("{kind} {}\0", bytes.len()))
            .chain_update(&bytes);
        let oid = Oid::from_bytes(&hash.finalize())?;
        if self.ids.insert(oid) {
            self.objects.push((oid, kind, bytes));
        }
        Ok(oid)
    }

    pub(super) fn store(self, repository: &Repository) -> Result<(), GitError> {
        let odb = repository.odb()?;
        if self.objects.len() <= MOST_LOOSE {
            for (_, kind, bytes) in &self.objects {
                odb.write(*kind, bytes)?;
            }
            return Ok(());
        }
        self.write_pack(&repository.path().join("objects/pack"))
            .map_err(|error| {
                GitError::new(
                    GitErrorKind::Local,
                    format!("can't write to the private clone; is the disk full? ({error})"),
                )
            })
    }

    /// libgit2's own pack writer would unpack and hash every object again to make the index.
    fn write_pack(&self, folder: &Path) -> std::io::Result<()> {
        let (pack, entries) = self.pack()?;
        let sum = &pack[pack.len() - 20..];
        // Git sees a pack only once it has an index, and clears away files with this prefix that a crash left.
        for (kind, bytes) in [("pack", &pack), ("idx", &index(entries, sum))] {
            let mut file = tempfile::Builder::new()
                .prefix("tmp_pack_")
                .tempfile_in(folder)?;
            file.write_all(bytes)?;
            file.persist(folder.join(format!("pack-{}.{kind}", ids::hex(sum))))?;
        }
        Ok(())
    }

    /// Git's pack format, version 2, with no deltas.
    fn pack(&self) -> std::io::Result<(Vec<u8>, Vec<Entry>)> {
        let mut entries = Vec::new();
        let mut pack = [
            *b"PACK",
            2u32.to_be_bytes(),
            (self.objects.len() as u32).to_be_bytes(),
        ]
        .concat();
        let [mut plain, mut squeezed] = [Compression::none(), Compression::fast()]
            .map(|level| ZlibEncoder::new(Vec::new(), level));
        for (id, kind, bytes) in &self.objects {
            let start = pack.len();
            let code = if *kind == ObjectType::Tree { 2 } else { 3 };
            let (mut byte, mut size) = (code << 4 | (bytes.len() & 15) as u8, bytes.len() >> 4);
            while size > 0 {
                pack.push(byte | 0x80);
                (byte, size) = ((size & 0x7f) as u8, size >> 7);
            }
            pack.push(byte);
            // Trees are mostly hashes, which don't compress. A small file saves too little to make
            // every reader decompress it.
            let is_worth_it = *kind == ObjectType::Blob && bytes.len() > SMALL_BYTES;
            let zlib = if is_worth_it {
                &mut squeezed
            } else {
                &mut plain
            };
            zlib.write_all(bytes)?;
            pack.extend(zlib.reset(Vec::new())?);
            let mut crc = flate2::Crc::new();
            crc.update(&pack[start..]);
            let offset = i32::try_from(start)
                .map_err(|_| std::io::Error::other("the commit is over 2 GB"))?;
            entries.push(Entry {
                id: *id,
                crc: crc.sum(),
                offset,
            });
        }
        pack.extend(Sha1::digest(&pack));
        Ok((pack, entries))
    }
}

/// Where an object lies in a pack.
struct Entry {
    id: Oid,
    crc: u32,
    offset: i32,
}

/// Git's index format, version 2, for the pack that ends in `pack_sum`.
fn index(mut entries: Vec<Entry>, pack_sum: &[u8]) -> Vec<u8> {
    entries.sort_unstable_by_key(|entry| entry.id);
    let mut index = [*b"\xfftOc", 2u32.to_be_bytes()].concat();
    for first in 0..=u8::MAX {
        let up_to = entries.partition_point(|entry| entry.id.as_bytes()[0] <= first);
        index.extend((up_to as u32).to_be_bytes());
    }
    (entries.iter()).for_each(|entry| index.extend_from_slice(entry.id.as_bytes()));
    index.extend(entries.iter().flat_map(|entry| entry.crc.to_be_bytes()));
    index.extend(entries.iter().flat_map(|entry| entry.offset.to_be_bytes()));
    index.extend(pack_sum);
    index.extend(Sha1::digest(&index));
    index
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_is_the_one_that_git_makes_for_the_pack() {
        let dir = tempfile::tempdir().unwrap();
        let (repository, mut new) = (Repository::init_bare(&dir).unwrap(), NewObjects::default());
        let content = |n: usize| Arc::<[u8]>::from(n.to_string().repeat(n).into_bytes());
        let ids = Vec::from_iter((0..600).map(|n| new.add(ObjectType::Blob, content(n)).unwrap()));
        new.store(&repository).unwrap();
        for (n, id) in ids.into_iter().enumerate() {
            assert_eq!(repository.find_blob(id).unwrap().content(), &*content(n));
        }

        let files = dir.path().join("objects/pack").read_dir().unwrap();
        let mut files = Vec::from_iter(files.map(|file| file.unwrap().path()));
        files.sort();
        let ([ours, pack], gits) = (
            <[_; 2]>::try_from(files).unwrap(),
            dir.path().join("git.idx"),
        );
        let mut git = std::process::Command::new("git");
        git.current_dir(&dir)
            .args(["index-pack", "-o"])
            .args([&gits, &pack]);
        assert!(git.output().unwrap().status.success());
        assert_eq!(std::fs::read(ours).unwrap(), std::fs::read(gits).unwrap());
    }
}
