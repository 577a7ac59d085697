//! A response's body as text, within limits of size and time.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8};
use html2text::{Element, RcDom};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, Url};

use crate::format::text;
use crate::http;

pub(super) const MAX_PAGE_BYTES: usize = 2 * 1024 * 1024;
/// Rendering costs more for each level, and browsers stop at about this depth too.
const MAX_DEPTH: usize = 512;
const MAX_NODES: usize = 500_000;
/// Far more than a well-formed page needs. The parser repeats unclosed tags in every later paragraph, so this
/// bounds its memory too.
const PARSE_TIME: Duration = Duration::from_secs(3);
const PARSE_STEP_BYTES: usize = 256;
/// Wide, since a line break is of no use to a model.
const WIDTH: usize = 400;
/// A link is left relative if its full URL would be longer than this. Otherwise a long base URL would
/// multiply the size of a page of short links.
const MAX_LINK_BYTES: usize = 500;
const ERROR_BYTES: usize = 1000;

/// A reader that fails after a deadline, to end a parse that can take minutes on a page of
/// nothing but open tags.
struct Until<'a>(Instant, &'a [u8]);

/// Returns the page's final URL, followed by its text. A status other than success is an error.
pub(super) async fn read(response: Response, deadline: Instant) -> Result<String, String> {
    let (url, status) = (response.url().clone(), response.status());
    let body = body(response, deadline).await;
    if status.is_success() {
        return Ok(format!("{url}\n\n{}", body?));
    }
    let body = body.unwrap_or_default();
    let said = text::head(&body, ERROR_BYTES);
    Err(format!("{url} answered {status}\n{said}").trim().to_owned())
}

async fn body(mut response: Response, deadline: Instant) -> Result<String, String> {
    let header = response.headers().get(CONTENT_TYPE);
    let header = header.and_then(|header| header.to_str().ok());
    let header = header.unwrap_or("no stated type").to_ascii_lowercase();
    let mut parts = header.split(';').map(str::trim);
    let kind = parts.next().unwrap_or_default();
    if !is_text(kind) {
        let kind = text::head(kind, 100);
        return Err(format!("only text can be read, and this has {kind:?}"));
    }
    let charset = parts.find_map(|part| part.strip_prefix("charset="));
    let encoding = charset.and_then(|name| Encoding::for_label(name.trim_matches('"').as_bytes()));

    let mut bytes = Vec::new();
    let broke = |error| format!("the download broke off: {}", http::cause(&error));
    while bytes.len() <= MAX_PAGE_BYTES
        && let Some(chunk) = response.chunk().await.map_err(broke)?
    {
        bytes.extend_from_slice(&chunk);
    }
    let is_cut = bytes.len() > MAX_PAGE_BYTES;
    bytes.truncate(MAX_PAGE_BYTES);
    let mut page = encoding.unwrap_or(UTF_8).decode(&bytes).0.into_owned();
    if matches!(kind, "text/html" | "application/xhtml+xml") {
        let url = response.url().clone();
        let rendered = tokio::task::spawn_blocking(move || render(&page, &url, deadline)).await;
        page = (rendered.unwrap_or_else(|panic| Err(panic.to_string())))
            .map_err(|why| format!("the page can't be turned into text: {why}"))?;
    }
    if is_cut {
        let mebibytes = MAX_PAGE_BYTES >> 20;
        page = format!("[Only the first {mebibytes} MiB were read.]\n{page}");
    }
    Ok(page)
}

fn is_text(kind: &str) -> bool {
    let formats = [
        "json",
        "xml",
        "yaml",
        "x-yaml",
        "toml",
        "javascript",
        "x-ndjson",
        "x-sh",
    ];
    let format = kind.strip_prefix("application/");
    let format = format.and_then(|name| name.rsplit('+').next());
    kind.starts_with("text/") || format.is_some_and(|format| formats.contains(&format))
}

fn render(html: &str, url: &Url, deadline: Instant) -> Result<String, String> {
    let config = html2text::config::plain()
        .no_table_borders()
        .no_link_wrapping();
    let why = |error: html2text::Error| error.to_string();
    let deadline = deadline.min(Instant::now() + PARSE_TIME);
    let dom = config.parse_html(Until(deadline, html.as_bytes()));
    // Running out of time is the only way in which `Until` fails.
    let dom = dom.map_err(|_| "parsing it timed out")?;
    complete_links(&dom, url)?;
    let tree = config.dom_to_render_tree(&dom).map_err(why)?;
    config.render_to_string(tree, WIDTH).map_err(why)
}

/// Makes each link an absolute URL, which the model can pass back to the tool.
fn complete_links(dom: &RcDom, url: &Url) -> Result<(), String> {
    let mut base = url.clone();
    let mut waiting = vec![(dom.document.clone(), 0)];
    for _ in 0..=MAX_NODES {
        let Some((node, depth)) = waiting.pop() else {
            return Ok(());
        };
        if depth > MAX_DEPTH {
            return Err(format!("its tags nest over {MAX_DEPTH} deep"));
        }
        if let Element { name, attrs, .. } = &node.data
            && let Some(link) = (attrs.borrow_mut().iter_mut()).find(|a| &*a.name.local == "href")
            && let Ok(whole) = base.join(&link.value)
            && whole.as_str().len() <= MAX_LINK_BYTES
        {
            link.value = whole.as_str().into();
            if &*name.local == "base" {
                base = whole;
            }
        }
        let children = node.children.borrow();
        waiting.extend(children.iter().rev().map(|node| (node.clone(), depth + 1)));
    }
    Err(format!("it has over {MAX_NODES} tags and texts"))
}

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        (&mut self.1).take(PARSE_STEP_BYTES as u64).read(buffer)
    }
}
