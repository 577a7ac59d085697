//! What computers need to know of the worker's own machine.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Broken;
use super::bubblewrap::system_paths;

pub(super) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The variables by which programs find the certificates to trust, as a company's proxy or index needs.
const CERTIFICATES: [&str; 8] = [
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

#[derive(Clone)]
pub(super) struct Host {
    /// Holds a folder for each agent.
    pub(super) root: PathBuf,
    /// The worker's `PATH`.
    pub(super) path: String,
    home: Option<PathBuf>,
    /// Those of the worker's [`CERTIFICATES`] that name a system file, which every sandbox sees.
    pub(super) certificates: BTreeMap<&'static str, String>,
}

impl Host {
    pub(super) fn new(queue_folder: &Path, env: &BTreeMap<String, String>) -> Self {
        let root = queue_folder.join("computers");
        let certificate = |name| {
            let file = Path::new(env.get(name)?).canonicalize().ok()?;
            let is_seen = system_paths().any(|seen| file.starts_with(seen));
            Some((name, file.to_str().filter(|_| is_seen)?.to_owned()))
        };
        Self {
            certificates: CERTIFICATES.into_iter().filter_map(certificate).collect(),
            root: std::path::absolute(&root).unwrap_or(root),
            path: env.get("PATH").map_or(SYSTEM_PATH, |path| path).to_owned(),
            home: env.get("HOME").map(PathBuf::from),
        }
    }

    pub(super) fn find(&self, program: &str) -> Option<PathBuf> {
        let runs = |file: &PathBuf| {
            let found = file.metadata();
            found.is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
        };
        let folders = self.path.split(':').map(Path::new);
        let files = folders.map(|folder| folder.join(program));
        files.filter(|file| file.is_absolute()).find(runs)
    }

    /// The file that runs as `program`, the file that it links to, and that one's interpreter.
    pub(super) fn files_of(&self, program: &str) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut next = self.find(program);
        while let Some(file) = next.take().filter(|file| !files.contains(file)) {
            let mut start = Vec::new();
            let _ = std::fs::File::open(&file).and_then(|it| it.take(256).read_to_end(&mut start));
            if let Some(line) = String::from_utf8_lossy(&start)
                .lines()
                .next()
                .and_then(|it| it.strip_prefix("#!"))
            {
                let mut words = line
                    .split_whitespace()
                    .filter(|word| !word.ends_with("/env") && !word.starts_with('-'));
                next = words.next().and_then(|word| self.find(word));
            }
            files.extend([file.clone(), resolved(&file)]);
        }
        files.dedup();
        files
    }

    /// Reads a leading `~` as the worker's home.
    pub(super) fn expand(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        }
    }

    /// The operator's `read_only` paths. Fails if one would expose the state folder or the worker's
    /// whole home.
    pub(super) fn shown(&self, read_only: &[PathBuf]) -> Result<Vec<PathBuf>, Broken> {
        let check = |written: &PathBuf| {
            let path = self.expand(written);
            let refuse = |why: String| {
                let path = path.display();
                Broken(format!("`read_only` under [computer] has {path}, {why}"))
            };
            let real = path.canonicalize().map_err(|error| {
                refuse(format!(
                    "which can't be read ({error}): correct or remove it"
                ))
            })?;
            let (root, home) = (resolved(&self.root), self.home.as_deref().map(resolved));
            if root.starts_with(&real) || real.starts_with(&root) {
                Err(refuse(
                    "which would show the state folder to agents: name a narrower folder".into(),
                ))
            } else if home.is_some_and(|home| home.starts_with(&real)) {
                Err(refuse(
                    "which would show your home and its keys to agents: name a narrower folder"
                        .into(),
                ))
            } else {
                Ok(path.clone())
            }
        };
        read_only.iter().map(check).collect()
    }
}

/// `path` with the links resolved in as much of it as exists.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let through = |start: &Path| {
        Some(
            start
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(start).ok()?),
        )
    };
    let real = path.ancestors().find_map(through);
    real.unwrap_or_else(|| path.to_owned())
}
