//! Media types: which encoding a request is in, and which it wants back.

use mesolith_wire::Encoding;

/// The encoding that a `Content-Type` names, whatever its parameters.
pub(super) fn named(content_type: &str) -> Option<Encoding> {
    let name = content_type.split(';').next()?.trim();
    [Encoding::Json, Encoding::Protobuf].into_iter().find(|encoding| name.eq_ignore_ascii_case(encoding.media_type()))
}

/// The encoding that an `Accept` header prefers. JSON wins a tie, and an empty header.
pub(super) fn preferred(accept: &str) -> Option<Encoding> {
    if accept.trim().is_empty() {
        return Some(Encoding::Json);
    }
    let (json, protobuf) = (rank(accept, Encoding::Json), rank(accept, Encoding::Protobuf));
    let (encoding, (quality, _)) =
        if protobuf > json { (Encoding::Protobuf, protobuf) } else { (Encoding::Json, json) };
    (quality > 0).then_some(encoding)
}

/// The quality in thousandths of the most specific range that covers `encoding`, and how specific that is.
fn rank(accept: &str, encoding: Encoding) -> (u16, usize) {
    let covering = ["*/*", "application/*", encoding.media_type()];
    let ranks = accept.split(',').filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        let name = parts.next()?;
        let specificity = covering.iter().position(|known| name.eq_ignore_ascii_case(known))?;
        let quality = parts.find_map(|part| part.strip_prefix(['q', 'Q'])?.strip_prefix('=')?.parse::<f32>().ok());
        Some(((quality.unwrap_or(1.0).clamp(0.0, 1.0) * 1000.0).round() as u16, specificity))
    });
    ranks.max_by_key(|&(quality, specificity)| (specificity, quality)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use Encoding::{Json, Protobuf};

    use super::*;

    #[test]
    fn quality_decides_then_specificity_then_json() {
        let cases = [
            ("", Some(Json)),
            ("*/*", Some(Json)),
            ("text/html, *; q=.2, */*; q=.2", Some(Json)),
            ("application/x-protobuf, application/json", Some(Json)),
            ("Application/X-Protobuf", Some(Protobuf)),
            ("application/x-protobuf, */*", Some(Protobuf)),
            ("application/json;q=0.4, application/x-protobuf;Q=0.5", Some(Protobuf)),
            ("application/*, application/json; q=0", Some(Protobuf)),
            ("application/json; charset=utf-8; q=much", Some(Json)),
            ("application/json;q=0", None),
            ("text/html", None),
        ];
        for (accept, expected) in cases {
            assert_eq!(preferred(accept), expected, "{accept}");
        }
    }

    #[test]
    fn a_content_type_may_have_any_case_and_parameters() {
        assert_eq!(named("Application/JSON ; charset=UTF-8"), Some(Json));
        assert_eq!(named("application/jsonl"), None);
    }
}
