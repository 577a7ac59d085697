//! Stops a host that is allowed only by a wildcard from resolving to this machine or a private network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Url, redirect};

/// A resolver that refuses non-public addresses. The client connects to the very addresses that were checked,
/// so a second answer from DNS can't change them.
struct PublicOnly;

/// A client that follows no redirect, and uses no proxy, which would resolve the name itself.
pub(crate) fn client(url: &Url) -> Result<Client, String> {
    // Called for its side effects: it installs the TLS provider, and explains missing certificates.
    super::client(url)?;
    let mut builder = Client::builder()
        .user_agent(concat!("gitcrew/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .no_proxy()
        .dns_resolver(PublicOnly);
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| super::cause(&error))
}

pub(crate) fn check(host: &str, address: IpAddr) -> Result<(), String> {
    let is_public = match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    };
    is_public.then_some(()).ok_or_else(|| {
        format!("{host} is a local or private address, which the operator must list by name")
    })
}

/// The addresses of `host`, if all of them are public.
pub(crate) async fn addresses(host: &str, port: u16) -> std::io::Result<Vec<SocketAddr>> {
    let found = Vec::from_iter(tokio::net::lookup_host((host, port)).await?);
    let checked = found.iter().try_for_each(|to| check(host, to.ip()));
    checked.map_err(|why| std::io::Error::new(std::io::ErrorKind::PermissionDenied, why))?;
    Ok(found)
}

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(
            async move { Ok(Box::new(addresses(name.as_str(), 0).await?.into_iter()) as Addrs) },
        )
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_special = matches!(
        address.octets(),
        // This network; multicast and reserved.
        [0 | 224.., ..]
        // Carriers' and overlay networks.
        | [100, 64..=127, ..]
        // Protocol assignments; benchmarks.
        | [192, 0, 0, _]
        | [198, 18 | 19, ..]
        // Azure's service for its own machines.
        | [168, 63, 129, 16]
    );
    let is_local = address.is_loopback() || address.is_private() || address.is_link_local();
    !(is_special || is_local || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_public_v4(carried(high, low)),
        // Protocol assignments, Teredo among them; documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
