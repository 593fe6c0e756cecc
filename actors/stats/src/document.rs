//! Checks the text of an export, without building its tree.

use mesolith_model::quoted;
use serde::de::IgnoredAny;

use crate::{Rejection, leaves::tokens};

/// How deep objects and arrays may nest. The export itself is level 1.
pub(crate) const MAX_NESTING: usize = 64;

/// The same bytes as text, if they are one JSON object within the limit on nesting.
pub(crate) fn check(bytes: &[u8]) -> Result<&str, Rejection> {
    let text = str::from_utf8(bytes).map_err(|fault| Rejection::Malformed(fault.to_string()))?;
    if !text.trim_start().starts_with('{') {
        return Err(Rejection::Malformed(format!("found {}", quoted(text))));
    }
    serde_json::from_str::<IgnoredAny>(text).map_err(|fault| Rejection::Malformed(fault.to_string()))?;
    if is_too_deep(text) { Err(Rejection::TooDeep) } else { Ok(text) }
}

fn is_too_deep(json: &str) -> bool {
    // Counting is many times quicker than splitting, and settles most cases.
    if json.matches('{').chain(json.matches('[')).nth(MAX_NESTING).is_none() {
        return false;
    }
    let mut depth = 0;
    tokens(json).any(|token| {
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        depth > MAX_NESTING
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(levels: usize) -> String {
        format!("{{\"a\":{}1{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1))
    }

    #[test]
    fn every_object_passes_unchanged() {
        let brackets = format!(r#"{{"\\":"\"{}"}}"#, "[{".repeat(99));
        let wide = format!("{{\"a\":[{}[]]}}", "{},".repeat(99));
        for text in ["{}", " {\"a\" :\t1e999}\n", r#"{"a":1,"a":"\ud800"}"#, &nested(64), &brackets, &wide] {
            assert_eq!(check(text.as_bytes()), Ok(text));
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (bytes, cause) in [
            (&b""[..], "found \"\""),
            (b"[1]", "found \"[1]\""),
            (b"{", "EOF"),
            (b"{\"a\": NaN}", "column 7"),
            (b"{} x", "trailing"),
            (b"{\"a\":\"\xff\"}", "utf-8"),
            (b"{\"a\":\"\n\"}", "control character"),
            ("\u{a0}{}".as_bytes(), "expected value"),
        ] {
            let reason = check(bytes).unwrap_err().to_string();
            assert!(reason.starts_with("An export must be one JSON object") && reason.contains(cause), "{reason}");
        }
    }

    #[test]
    fn the_sixty_fifth_level_is_too_deep() {
        assert_eq!(check(nested(65).as_bytes()), Err(Rejection::TooDeep));
        assert_eq!(check(nested(100_000).as_bytes()), Err(Rejection::TooDeep));
    }
}
