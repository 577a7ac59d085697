//! Stores one commit's new objects: a few as loose files, many as one pack.
//!
//! Writing a file per object would take most of a large commit's time. Also, `git push` sends
//! packed objects without compressing them again.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use git2::{ObjectType, Oid, Repository};
use sha1::{Digest, Sha1};

use super::{GitError, GitErrorKind};

const MOST_LOOSE: usize = 16;
const SMALL_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct NewObjects {
    objects: Vec<(ObjectType, Arc<[u8]>)>,
    ids: HashSet<Oid>,
}

impl NewObjects {
    pub(super) fn add(&mut self, kind: ObjectType, bytes: Arc<[u8]>) -> Result<Oid, GitError> {
        let hash = Sha1::new()
            .chain_update(format!("{kind} {}\0", bytes.len()))
            .chain_update(&bytes);
        let oid = Oid::from_bytes(&hash.finalize())?;
        if self.ids.insert(oid) {
            self.objects.push((kind, bytes));
        }
        Ok(oid)
    }

    pub(super) fn store(self, repository: &Repository) -> Result<(), GitError> {
        let odb = repository.odb()?;
        if self.objects.len() <= MOST_LOOSE {
            for (kind, bytes) in &self.objects {
                odb.write(*kind, bytes)?;
            }
            return Ok(());
        }
        let mut writer = odb.packwriter()?;
        self.pack()
            .and_then(|pack| writer.write_all(&pack))
            .map_err(|error| {
                GitError::new(
                    GitErrorKind::Local,
                    format!("can't write to the private clone; is the disk full? ({error})"),
                )
            })?;
        writer.commit()?;
        Ok(())
    }

    /// Git's pack format, version 2, with no deltas.
    fn pack(&self) -> std::io::Result<Vec<u8>> {
        let mut pack = [
            *b"PACK",
            2u32.to_be_bytes(),
            (self.objects.len() as u32).to_be_bytes(),
        ]
        .concat();
        let [mut plain, mut squeezed] = [Compression::none(), Compression::fast()]
            .map(|level| ZlibEncoder::new(Vec::new(), level));
        for (kind, bytes) in &self.objects {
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
        }
        pack.extend(Sha1::digest(&pack));
        Ok(pack)
    }
}
