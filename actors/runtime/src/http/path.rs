//! Mesos serves each path also under its process's name and with trailing slashes. Routes see one spelling.

use actix_web::http::Uri;

/// `uri` without the prefix `/{process_name}` and trailing slashes, or `None` if it has neither.
pub(super) fn normalise(uri: &Uri, process_name: &str) -> Option<Uri> {
    let whole = uri.path().strip_prefix('/')?;
    let (first, rest) = whole.split_once('/').unwrap_or((whole, ""));
    let path = if spells(first, process_name) { rest } else { whole }.trim_end_matches('/');
    if path.len() == whole.len() {
        return None;
    }
    match uri.query() {
        Some(query) => format!("/{path}?{query}").parse().ok(),
        None => format!("/{path}").parse().ok(),
    }
}

/// Whether `segment` is `name`, with any of its bytes percent-encoded.
fn spells(segment: &str, name: &str) -> bool {
    let rest = name.bytes().try_fold(segment.as_bytes(), |rest, byte| match rest {
        [b'%', high, low, rest @ ..] => {
            let digit = |digit: &u8| char::from(*digit).to_digit(16);
            (digit(high)? * 16 + digit(low)? == u32::from(byte)).then_some(rest)
        }
        _ => rest.strip_prefix(&[byte]),
    });
    rest.is_some_and(<[u8]>::is_empty)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_process_name_and_trailing_slashes_are_dropped() {
        let cases = [
            ("/slave(1)/state", Some("/state")),
            ("/slave%281%29/api/v1//?a=/", Some("/api/v1?a=/")),
            ("/%73lave(1)", Some("/")),
            ("/slave(1)/slave(1)/", Some("/slave(1)")),
            ("http://host/state/", Some("/state")),
            ("///", Some("/")),
            ("/", None),
            ("*", None),
            ("/state?a", None),
            ("/slave(1)s/state", None),
            ("/slave%2", None),
            ("/slave%zz1)/state", None),
        ];
        for (uri, expected) in cases {
            let normal = normalise(&uri.parse().unwrap(), "slave(1)").map(|uri| uri.to_string());
            assert_eq!(normal.as_deref(), expected, "{uri}");
        }
    }
}
