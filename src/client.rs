//! One HTTP request from a subcommand to a daemon.

use std::{error::Error, time::Duration};

use mesolith_detector::CONNECT_TIMEOUT;
use reqwest::{Client, RequestBuilder, header::HeaderMap};

/// Longer than a master may take to ask its agents.
const PATIENCE: Duration = Duration::from_secs(60);

/// The headers and the body of a success. An error names `peer`, and never the URL, which may hold a secret.
pub fn send(peer: &str, request: impl FnOnce(&Client) -> RequestBuilder) -> Result<(HeaderMap, Vec<u8>), String> {
    let exchange = async {
        let response = request(&client()?).send().await?;
        Ok::<_, reqwest::Error>((response.status(), response.headers().clone(), response.bytes().await?))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| format!("cannot start: {error}"))?;
    let outcome = runtime.block_on(exchange);
    // Dropping it would wait for blocking work, such as the lookup of a name.
    runtime.shutdown_background();
    match outcome.map_err(reqwest::Error::without_url) {
        Ok((status, headers, body)) if status.is_success() => Ok((headers, body.into())),
        Ok((status, _, body)) => {
            let reason = String::from_utf8_lossy(&body);
            Err(format!("{peer} answers {status}: {}", printable(reason.trim(), 500)))
        }
        Err(error) => {
            let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
            Err(format!("no whole answer from {peer}: {}", causes.last().unwrap_or(&error)))
        }
    }
}

/// Daemons speak plain HTTP and are reached directly, so it needs neither certificates nor a proxy.
fn client() -> reqwest::Result<Client> {
    #[expect(deprecated, reason = "reqwest needs a provider even where it speaks no TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().tls_certs_only([]).connect_timeout(CONNECT_TIMEOUT).read_timeout(PATIENCE).build()
}

/// Up to `most` characters of a stranger's text, with escapes for those that could steer a terminal.
pub fn printable(text: &str, most: usize) -> String {
    let (mut shown, mut characters) = (String::new(), text.chars());
    for character in characters.by_ref().take(most) {
        match character {
            ' '..='~' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown + if characters.next().is_some() { "..." } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_long_text_is_cut() {
        assert_eq!(printable("\"ż\\\x1b[2J\u{9b}\u{202e}\n\x7f", 20), r#""ż\\u{1b}[2J\u{9b}\u{202e}\n\u{7f}"#);
        assert_eq!([printable("abc", 3), printable("abcd", 3)], ["abc", "abc..."]);
    }
}
