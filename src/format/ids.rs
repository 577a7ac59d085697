//! Random identifiers, and the source that they are drawn from.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The only source of randomness for the writer and the worker, so that a seed replays a run.
#[derive(Debug)]
pub(crate) struct Random(fastrand::Rng);

impl Random {
    pub(crate) fn seeded(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Seeded by the operating system: identical containers started together must still differ.
    pub(crate) fn from_entropy() -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self::seeded(high ^ low)
    }

    pub(crate) fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    /// Sixteen hex digits.
    pub(crate) fn id(&mut self) -> String {
        format!("{:016x}", self.0.u64(..))
    }

    /// Uniform in `0.0..1.0`.
    pub(crate) fn fraction(&mut self) -> f64 {
        self.0.f64()
    }
}

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub(crate) struct $name(pub(crate) String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

identifier! {
    /// Identifies one claim. Finishing a task requires the token.
    Token
}
identifier! {
    /// Identifies one run of a worker. Any commit that carries the instance renews all that worker's claims.
    Instance
}
identifier! {
    /// Names one commit of the queue's branch.
    Revision
}

impl Instance {
    /// How the names of this instance's temporary folders start, so that they can be found after a crash.
    pub(crate) fn scratch_prefix(&self) -> String {
        format!("gitcrew-{self}-")
    }
}

impl Token {
    /// The token as a safe file name. A task's file may hold any token, so one not in our format is hashed.
    pub(crate) fn file_name(&self) -> String {
        let is_ours = self.0.len() == 16 && self.0.bytes().all(|b| b.is_ascii_hexdigit());
        if is_ours {
            self.0.to_lowercase()
        } else {
            digest(&self.0, 16)
        }
    }
}

impl Revision {
    pub(crate) fn short(&self) -> &str {
        self.0.get(..7).unwrap_or(&self.0)
    }
}

/// Lower-case hex, as hashes are written in files and file names.
pub(crate) fn hex(bytes: &[u8]) -> String {
    let (digits, mut text) = (b"0123456789abcdef", String::with_capacity(bytes.len() * 2));
    for byte in bytes {
        text.extend([byte >> 4, byte & 15].map(|at| char::from(digits[usize::from(at)])));
    }
    text
}

/// The first `digits` hex digits of the SHA-256 of `text`.
pub(crate) fn digest(text: &str, digits: usize) -> String {
    use sha2::Digest;
    hex(&sha2::Sha256::digest(text)[..digits / 2])
}
