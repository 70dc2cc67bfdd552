//! What the tower's own HTTP requests have in common.

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

pub fn client() -> ConfigBuilder<AgentScope> {
    #[expect(deprecated, reason = "aws-lc adds post-quantum keys, and a tenth to the build's time")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider.into())
        // The system's roots, so that a company's proxy works.
        .root_certs(RootCerts::PlatformVerifier);
    ureq::Agent::config_builder().tls_config(tls.build())
}

/// What is meant for this machine must not go to a proxy.
pub fn is_local(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}
