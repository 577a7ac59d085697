//! Reads web pages from the hosts that the operator allows.

mod page;

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Response, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kit::{Kit, ToolError, parse};
use crate::format::text;
use crate::http::hosts::{Hosts, Reach};
use crate::http::{self, public};
use crate::llm::ToolSpec;
/// The timeout for a whole call: its redirects, the download and the conversion to text.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const MAX_URL_BYTES: usize = 4096;

#[derive(Clone)]
pub(crate) struct WebKit {
    hosts: Hosts,
    timeout: Duration,
}

/// Fetch a web page and return it as text, with its links.
#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// An http or https URL
    url: String,
}

impl WebKit {
    /// Checks the operator's `web_hosts`.
    pub(crate) fn new(hosts: &[String]) -> Result<Self, String> {
        Ok(Self {
            hosts: Hosts::parse("web_hosts", hosts)?,
            timeout: TIMEOUT,
        })
    }

    async fn read(&self, url: &str) -> Result<String, String> {
        let deadline = Instant::now() + self.timeout;
        let mut url = Url::parse(url.trim())
            .map_err(|error| format!("{error}; give a whole URL, such as https://host/page"))?;
        let mut response = self.get(&url).await?;
        let mut redirects = 0;
        while let Some(next) = redirect(&response) {
            redirects += 1;
            if redirects > MAX_REDIRECTS {
                return Err(format!("the page redirects over {MAX_REDIRECTS} times"));
            }
            let next = url.join(&next);
            url = next.map_err(|error| format!("the page redirects to a bad URL: {error}"))?;
            let followed = self.get(&url).await;
            response = followed.map_err(|why| format!("the page redirects, but {why}"))?;
        }
        page::read(response, deadline).await
    }

    /// One request, which follows no redirect.
    async fn get(&self, url: &Url) -> Result<Response, String> {
        if url.as_str().len() > MAX_URL_BYTES {
            return Err(format!("a URL may be up to {MAX_URL_BYTES} bytes"));
        }
        let client = match self.hosts.reach(url)? {
            Reach::Anywhere => http::client(url)?,
            Reach::Public => public::client(url)?,
        };
        let request = client.get(url.clone());
        let sent = request.header(ACCEPT, "text/*, */*;q=0.5").send().await;
        sent.map_err(|error| {
            let why = http::cause(&error);
            format!("{} can't be read: {why}", http::display(url))
        })
    }
}

#[async_trait]
impl Kit for WebKit {
    fn specs(&self) -> Vec<ToolSpec> {
        if self.hosts.is_empty() {
            return Vec::new();
        }
        let mut spec = super::specs::tool::<Arguments>("read_web_page");
        spec.description += &format!(" Allowed hosts: {}", self.hosts.summary());
        vec![spec]
    }

    async fn call(&mut self, _tool: &str, arguments: Value) -> Result<String, ToolError> {
        let Arguments { url } = parse(arguments)?;
        let read = tokio::time::timeout(self.timeout, self.read(&url)).await;
        let late = |_| Err(format!("the page took over {}", text::span(self.timeout)));
        read.unwrap_or_else(late).map_err(ToolError::Model)
    }
}

fn redirect(response: &Response) -> Option<String> {
    let location = response.headers().get(LOCATION)?.as_bytes();
    let is_redirect = response.status().is_redirection();
    is_redirect.then(|| String::from_utf8_lossy(location).into_owned())
}
