//! Downloads one file from the hub into a blob: resumed, checked, and renamed only when complete.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::{LOCATION, RANGE};
use reqwest::{Client, Response, StatusCode, Url};
use sha2::{Digest, Sha256};
use tokio::fs;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::{Progress, is_plain_name};
use crate::format::ids;
use crate::http;
use crate::llm::{Download, SetupError};

const MAX_REDIRECTS: usize = 10;
/// A mirror may fetch a large file itself before it sends the first byte.
const IDLE: Duration = Duration::from_secs(180);

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}")]
    Passing(String),
    #[error("HTTP {0}")]
    Denied(StatusCode),
    #[error(transparent)]
    Disk(#[from] io::Error),
}

pub(super) struct Remote<'a> {
    client: Client,
    endpoint: &'a Url,
    token: Option<&'a str>,
}

/// A file whose headers have arrived.
pub(super) struct Offer {
    pub(super) commit: Option<String>,
    etag: Option<String>,
    path: String,
    response: Response,
}

impl<'a> Remote<'a> {
    pub(super) fn new(endpoint: &'a Url, token: Option<&'a str>) -> Result<Self, SetupError> {
        Ok(Remote {
            client: http::client(endpoint).map_err(SetupError)?,
            endpoint,
            token,
        })
    }

    /// Follows redirects by hand, because the commit and the checksum come with the first of them.
    pub(super) async fn open(&self, path: String, offset: u64) -> Result<Option<Offer>, Error> {
        let mut url = self.endpoint.clone();
        url.set_path(&format!(
            "{}/{path}",
            self.endpoint.path().trim_end_matches('/')
        ));
        let (mut commit, mut etag) = (None, None);
        for _ in 0..MAX_REDIRECTS {
            let mut get = self.client.get(url.clone());
            if let Some(token) = self
                .token
                .filter(|_| url.origin() == self.endpoint.origin())
            {
                get = get.bearer_auth(token);
            }
            if offset > 0 {
                get = get.header(RANGE, format!("bytes={offset}-"));
            }
            let response = patiently(get.send()).await?;
            let header = |name: &str| response.headers().get(name)?.to_str().ok();
            let name_in = |name| {
                let value = header(name)?.trim_start_matches("W/").trim_matches('"');
                is_plain_name(value).then(|| value.to_owned())
            };
            commit = commit.or_else(|| name_in("x-repo-commit"));
            etag = etag.or_else(|| name_in("x-linked-etag"));
            match response.status() {
                status if status.is_success() => {
                    // Only the hub's ETags identify the content. Another server may give two files
                    // the same ETag.
                    let etag = etag.or_else(|| name_in("etag").filter(|_| commit.is_some()));
                    return Ok(Some(Offer {
                        commit,
                        etag,
                        path,
                        response,
                    }));
                }
                status if status.is_redirection() => {
                    let next = header(LOCATION.as_str()).and_then(|next| url.join(next).ok());
                    url = next.ok_or(Error::Passing("a redirect leads nowhere".into()))?;
                }
                StatusCode::NOT_FOUND | StatusCode::RANGE_NOT_SATISFIABLE => return Ok(None),
                status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                    return Err(Error::Denied(status));
                }
                status => return Err(Error::Passing(format!("HTTP {status}"))),
            }
        }
        Err(Error::Passing("too many redirects".into()))
    }

    /// Downloads the file into `blobs` and returns its name there. The caller holds the lock.
    pub(super) async fn save(
        &self,
        offer: Offer,
        blobs: &Path,
        file: &str,
        progress: Progress<'_>,
    ) -> Result<String, Error> {
        let Offer {
            etag,
            path,
            mut response,
            ..
        } = offer;
        if let Some(etag) = etag.as_ref().filter(|etag| blobs.join(etag).is_file()) {
            return Ok(etag.clone());
        }
        // Not `.incomplete`, which the Python tools write under a lock of their own.
        let part = blobs.join(format!("{}.gitcrew-part", etag.as_deref().unwrap_or(file)));
        let total = response.content_length();
        let kept = fs::metadata(&part).await.map_or(0, |part| part.len());
        let mut done = 0;
        if kept > 0
            && etag.is_some()
            && let Some(rest) = self.open(path, kept).await?
            && rest.response.status() == StatusCode::PARTIAL_CONTENT
        {
            (response, done) = (rest.response, kept);
        }
        let mut out = fs::File::options()
            .create(true)
            .append(true)
            .open(&part)
            .await?;
        out.set_len(done).await?;
        loop {
            progress(Download {
                file: file.to_owned(),
                done,
                total,
            });
            let Some(chunk) = patiently(response.chunk()).await? else {
                break;
            };
            out.write_all(&chunk).await?;
            // Otherwise a write could still be under way when the next try measures the file.
            out.flush().await?;
            done += chunk.len() as u64;
        }
        out.sync_all().await?;
        let digest = sha256(part.clone()).await?;
        // Large files are tagged with their SHA-256, small ones with a shorter git id.
        let tag_differs = etag
            .as_ref()
            .is_some_and(|etag| etag.len() == 64 && *etag != digest);
        if tag_differs || total.is_some_and(|total| total != done) {
            fs::remove_file(&part).await?;
            return Err(Error::Passing("the file arrived damaged".into()));
        }
        let name = etag.unwrap_or(digest);
        fs::rename(&part, blobs.join(&name)).await?;
        Ok(name)
    }
}

async fn patiently<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Error> {
    timeout(IDLE, step)
        .await
        .map_err(|_| Error::Passing(format!("nothing arrived for {IDLE:?}")))?
        .map_err(|error| Error::Passing(http::cause(&error.without_url())))
}

async fn sha256(path: PathBuf) -> io::Result<String> {
    tokio::task::spawn_blocking(move || {
        let mut file = std::fs::File::open(path)?;
        let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 20]);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(ids::hex(&hasher.finalize())),
                count => hasher.update(&buffer[..count]),
            }
        }
    })
    .await?
}
