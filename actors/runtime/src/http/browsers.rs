//! Keeps a web page from elsewhere from using the browser that shows it as a way in.
//!
//! Only requests with a browser's marks are looked at, so other clients may send any `Host`, or none.

use std::net::IpAddr;
use std::sync::Arc;

use actix_web::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse};
use mesolith_model::{Invalid, quoted};

use super::{Form, Refusal};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");
const FETCH_DEST: HeaderName = HeaderName::from_static("sec-fetch-dest");

/// The names under which browsers may reach a daemon, and the other sites whose pages may use it. IP addresses and
/// `localhost` are always among the names, since no stranger can point them elsewhere.
#[derive(Clone, Debug, Default)]
pub struct Browsers {
    hosts: Arc<[String]>,
    origins: Arc<[HeaderValue]>,
}

impl Browsers {
    /// A host is a name, `*.DOMAIN` or `*`. An origin is `SCHEME://HOST[:PORT]`.
    pub fn new(hosts: impl IntoIterator<Item = String>, origins: impl IntoIterator<Item = String>) -> Self {
        let hosts = hosts.into_iter().map(|name| name.trim_end_matches('.').to_ascii_lowercase());
        Self { hosts: hosts.collect(), origins: origins.into_iter().filter_map(|own| own.try_into().ok()).collect() }
    }

    /// Checks an item of `--allowed_hosts`.
    pub fn parse_host(text: &str) -> Result<String, Invalid> {
        let name = text.strip_prefix("*.").unwrap_or(text);
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let fault = || Invalid(format!("{}: expected a host name without a port, *.DOMAIN or *", quoted(text)));
        (is_name || text == "*").then(|| text.into()).ok_or_else(fault)
    }

    /// Checks an item of `--allowed_origins`, and spells it as browsers do.
    pub fn parse_origin(text: &str) -> Result<String, Invalid> {
        let origin = text.trim_end_matches('/').to_ascii_lowercase();
        let is_authority =
            |rest: &str| !rest.is_empty() && rest.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c));
        match origin.split_once("://") {
            Some(("http", rest)) if is_authority(rest) => Ok(origin.trim_end_matches(":80").into()),
            Some(("https", rest)) if is_authority(rest) => Ok(origin.trim_end_matches(":443").into()),
            _ => Err(Invalid(format!("{}: expected http://HOST[:PORT] or https://HOST[:PORT]", quoted(text)))),
        }
    }

    pub(super) fn admit(&self, request: &HttpRequest) -> Result<(), Refusal> {
        self.judge(request.method(), request.headers()).map_err(|cause| Refusal::new(StatusCode::FORBIDDEN, cause))?;
        let is_script = !request.query_string().is_empty() && Form::of_query(request).get("jsonp").is_some();
        if is_script { self.admit_strictly(request) } else { Ok(()) }
    }

    fn judge(&self, method: &Method, headers: &HeaderMap) -> Result<(), String> {
        if !is_browser(headers) {
            return Ok(());
        }
        let host = text(headers, &header::HOST).unwrap_or_default();
        if !self.knows(host) {
            return Err(format!("a browser may not reach this daemon as {}; --allowed_hosts allows it", quoted(host)));
        }
        let origin = text(headers, &header::ORIGIN);
        let is_own = match (text(headers, &FETCH_SITE), origin) {
            (Some("same-origin"), _) | (Some("none") | None, None) => true,
            (None, Some(origin)) => is_at(origin, host),
            // Following a link shows the page to the user, and to nobody else.
            _ => method == Method::GET && is_link(headers),
        };
        match source(headers) {
            _ if is_own || self.trusted(headers).is_some() => Ok(()),
            Some(source) => {
                Err(format!("a page of {} may not use this daemon; --allowed_origins allows it", quoted(source)))
            }
            None => Err("a page of another site may not use this daemon".into()),
        }
    }

    /// For a GET that changes something or answers with a script. Over plain HTTP, a page can cause one that has
    /// no mark of its origin, so here a browser must show that it comes from us.
    pub(super) fn admit_strictly(&self, request: &HttpRequest) -> Result<(), Refusal> {
        let headers = request.headers();
        let is_own = match text(headers, &FETCH_SITE) {
            Some(site) => site == "same-origin" || site == "none",
            None => source(headers).is_some_and(|own| is_at(own, text(headers, &header::HOST).unwrap_or_default())),
        };
        if is_own || !is_browser(headers) || self.trusted(headers).is_some() {
            return Ok(());
        }
        let cause = "a browser may ask this only for this daemon's pages and those of --allowed_origins; use curl";
        Err(Refusal::new(StatusCode::FORBIDDEN, cause))
    }

    /// The origin of the request, if `--allowed_origins` has it.
    pub(super) fn trusted(&self, headers: &HeaderMap) -> Option<&HeaderValue> {
        let source = self.origins.first().and_then(|_| source(headers))?;
        self.origins.iter().find(|own| own.as_bytes().eq_ignore_ascii_case(source.as_bytes()))
    }

    /// The answer to a browser that asks whether a trusted page may make a call. It asks without credentials.
    pub(super) fn preflight(&self, request: &HttpRequest) -> Option<HttpResponse> {
        self.trusted(request.headers()).filter(|_| request.method() == Method::OPTIONS)?;
        let mut answer = HttpResponse::NoContent();
        answer.insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, DELETE"));
        answer.insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, Content-Type, Mesos-Stream-Id"));
        Some(answer.finish())
    }

    fn knows(&self, authority: &str) -> bool {
        let name = match authority.strip_prefix('[') {
            Some(rest) => rest.split(']').next(),
            None => authority.split(':').next(),
        };
        let name = name.unwrap_or_default().trim_end_matches('.').to_ascii_lowercase();
        let matches = |own: &str| own.strip_prefix('*').map_or(own == name, |domain| name.ends_with(domain));
        name.is_empty()
            || name.parse::<IpAddr>().is_ok()
            || self.hosts.iter().map(String::as_str).chain(["localhost", "*.localhost"]).any(matches)
    }
}

/// Lets the pages of a trusted `origin` read an answer.
pub(super) fn share(answer: &mut HeaderMap, origin: HeaderValue) {
    answer.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    answer.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    answer.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("Mesos-Stream-Id"));
    answer.append(header::VARY, HeaderValue::from_static("Origin"));
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// A page can change the values of some of these, but cannot remove `Accept-Language`. Node's `fetch` sends that
/// too, and is told apart by a lone `Sec-Fetch-Mode`, which no page can set.
fn is_browser(headers: &HeaderMap) -> bool {
    headers.contains_key(header::ORIGIN)
        || headers.contains_key(FETCH_SITE)
        || text(headers, &header::USER_AGENT).is_some_and(|name| name.starts_with("Mozilla/"))
        || (headers.contains_key(header::ACCEPT_LANGUAGE) && !headers.contains_key(FETCH_MODE))
}

fn is_link(headers: &HeaderMap) -> bool {
    text(headers, &FETCH_MODE) == Some("navigate") && text(headers, &FETCH_DEST).is_none_or(|own| own == "document")
}

/// The origin of the page that caused the request.
fn source(headers: &HeaderMap) -> Option<&str> {
    let url = text(headers, &header::ORIGIN).or_else(|| text(headers, &header::REFERER))?;
    Some(url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end]))
}

fn is_at(origin: &str, host: &str) -> bool {
    origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(lines: &str) -> HttpRequest {
        let (method, lines) = lines.split_once(' ').unwrap();
        let request = actix_web::test::TestRequest::default().method(method.parse().unwrap());
        lines.split('|').fold(request, |own, line| own.insert_header(line.split_once(": ").unwrap())).to_http_request()
    }

    fn browsers() -> Browsers {
        Browsers::new(
            ["Node.Test".into(), "*.mesos".into()],
            [Browsers::parse_origin("https://Board.test:443/").unwrap()],
        )
    }

    #[test]
    fn programs_and_the_daemons_own_pages_pass() {
        for lines in [
            "POST host: any.name:5050",
            "POST host: |user-agent: libprocess/a@1.2.3.4:5",
            "POST host: any.name|accept-language: *|sec-fetch-mode: cors",
            "POST host: localhost:5050|origin: http://localhost:5050",
            "POST host: [::1]:5050|origin: http://[::1]:5050",
            "POST host: 10.0.0.1:5050|origin: https://proxy.test|sec-fetch-site: same-origin",
            "POST host: node.test.|origin: https://board.test|sec-fetch-site: cross-site",
            "GET host: leader.mesos:5050|user-agent: Mozilla/5.0",
            "GET host: a.localhost|sec-fetch-site: cross-site|sec-fetch-mode: navigate|sec-fetch-dest: document",
        ] {
            assert_eq!(browsers().admit(&request(lines)), Ok(()), "{lines}");
        }
    }

    #[test]
    fn a_foreign_page_and_a_rebound_name_are_refused() {
        for (lines, cause) in [
            ("POST host: localhost:5050|origin: http://evil.test", "a page of \"http://evil.test\""),
            ("POST host: localhost:5050|origin: http://localhost:8080", "--allowed_origins"),
            ("POST host: localhost:5050|origin: null", "\"null\""),
            ("POST host: localhost|origin: https://board.test.evil.test", "--allowed_origins"),
            ("GET host: localhost|sec-fetch-site: same-site|referer: http://localhost:1/a/b", "\"http://localhost:1\""),
            (
                "GET host: localhost|sec-fetch-site: cross-site|sec-fetch-mode: navigate|sec-fetch-dest: iframe",
                "another",
            ),
            ("POST host: localhost|sec-fetch-site: cross-site|sec-fetch-mode: navigate", "another site"),
            ("POST host: evil.test:5050|origin: http://evil.test:5050", "--allowed_hosts"),
            ("GET host: evil.test|user-agent: curl/8|accept-language: *", "--allowed_hosts"),
            ("GET host: notmesos|user-agent: Mozilla/5.0", "--allowed_hosts"),
            ("GET host: localhost.evil.test|sec-fetch-site: same-origin", "--allowed_hosts"),
        ] {
            assert!(browsers().admit(&request(lines)).unwrap_err().reason.contains(cause), "{lines}");
        }
    }

    #[test]
    fn the_strict_check_wants_proof_from_a_browser() {
        for (lines, passes) in [
            ("GET host: 10.0.0.1", true),
            ("GET host: 10.0.0.1|user-agent: Mozilla/5.0", false),
            ("GET host: 10.0.0.1|user-agent: Mozilla/5.0|referer: http://evil.test/", false),
            ("GET host: 10.0.0.1|user-agent: Mozilla/5.0|referer: http://10.0.0.1/ui", true),
            ("GET host: 10.0.0.1|user-agent: Mozilla/5.0|referer: https://board.test/", true),
            ("GET host: localhost|sec-fetch-site: none", true),
            ("GET host: localhost|sec-fetch-site: cross-site|sec-fetch-mode: navigate", false),
        ] {
            assert_eq!(browsers().admit_strictly(&request(lines)).is_ok(), passes, "{lines}");
        }
    }

    #[test]
    fn hosts_and_origins_are_checked() {
        assert!(["a.b", "*.b", "*"].iter().all(|text| Browsers::parse_host(text).is_ok()));
        assert!(["a:1", "*a", "*.", "http://a"].iter().all(|text| Browsers::parse_host(text).is_err()));
        assert!(
            ["a", "*", "ftp://a", "http://a/b", "http://"].iter().all(|text| Browsers::parse_origin(text).is_err())
        );
    }
}
