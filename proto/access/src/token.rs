//! The tokens of executors: JSON Web Tokens that are signed with HMAC-SHA256, and carry Mesos's claims.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::hmac;
use serde::Deserialize;
use serde_json::{Value, json};

const HEADER: &str = r#"{"alg":"HS256","typ":"JWT"}"#;

/// Whom a token was given to.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Claims {
    /// The id of the executor's framework.
    #[serde(rename = "fid")]
    pub framework: String,
    /// The id of the executor.
    #[serde(rename = "eid")]
    pub executor: String,
    /// The id of its container, which no later run of it has.
    #[serde(rename = "cid")]
    pub container: String,
}

/// The key with which an agent signs and checks tokens. `Debug` hides it.
#[derive(Clone)]
pub struct TokenKey(hmac::Key);

impl TokenKey {
    /// Any bytes will do. Fewer than 32 can be guessed from a token.
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// A token. It has no time of expiry, since it is worth nothing once its container has ended.
    pub fn sign(&self, Claims { framework, executor, container }: &Claims) -> String {
        self.seal(HEADER, &json!({"cid": container, "eid": executor, "fid": framework}).to_string())
    }

    /// The claims of a token that this key has signed. `now` is in seconds since 1970, for one that has an `exp`.
    ///
    /// The signature is compared in constant time, and before anything else is read.
    pub fn verify(&self, token: &str, now: u64) -> Option<Claims> {
        let (signed, signature) = token.rsplit_once('.')?;
        hmac::verify(&self.0, signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        let read = |part: &str| serde_json::from_slice::<Value>(&BASE64.decode(part).ok()?).ok();
        let (header, payload) = signed.split_once('.')?;
        let (header, payload) = (read(header)?, read(payload)?);
        let is_current = payload.get("exp").is_none_or(|end| end.as_f64().is_some_and(|end| end > now as f64));
        let is_understood = header["alg"] == "HS256" && header.get("crit").is_none();
        serde_json::from_value(payload).ok().filter(|_| is_current && is_understood)
    }

    fn seal(&self, header: &str, payload: &str) -> String {
        let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(payload));
        format!("{signed}.{}", BASE64.encode(hmac::sign(&self.0, signed.as_bytes())))
    }
}

impl fmt::Debug for TokenKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("TokenKey(..)")
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn claims() -> Claims {
        Claims { framework: "f".into(), executor: "e".into(), container: "c".into() }
    }

    #[test]
    fn a_token_is_the_one_that_any_library_would_make() {
        let expected = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJjaWQiOiJjIiwiZWlkIjoiZSIsImZpZCI6ImYifQ.\
                        rjDOGAY304xdK3iKuToYSWTS8VPgp_rmzS_fR5shxxA";
        assert_eq!(TokenKey::new(b"key").sign(&claims()), expected);
    }

    #[test]
    fn a_token_needs_the_key_the_algorithm_all_three_claims_and_time_left() {
        let (key, ids) = (TokenKey::new(b"key"), r#""fid":"f","eid":"e","cid":"c""#);
        assert_eq!(key.verify(&key.seal(HEADER, &format!(r#"{{{ids},"exp":101}}"#)), 100), Some(claims()));
        let unsigned = key.seal(r#"{"alg":"none"}"#, &format!("{{{ids}}}"));
        for token in [
            TokenKey::new(b"other").sign(&claims()),
            unsigned[..=unsigned.rfind('.').unwrap()].into(),
            unsigned,
            key.seal(r#"{"alg":"HS256","crit":["x"]}"#, &format!("{{{ids}}}")),
            key.seal(HEADER, &format!(r#"{{{ids},"exp":100}}"#)),
            key.seal(HEADER, &format!(r#"{{{ids},"exp":"never"}}"#)),
            key.seal(HEADER, r#"{"fid":"f","eid":"e"}"#),
            "..".into(),
            String::new(),
        ] {
            assert_eq!(key.verify(&token, 100), None, "{token}");
        }
        assert_eq!(format!("{key:?}"), "TokenKey(..)");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_claims_come_back_and_no_change_of_a_token_passes(
            (framework, executor, container) in (".*", ".*", ".*"),
            at: prop::sample::Index,
            other in "[A-Za-z0-9._=-]{0,2}",
        ) {
            let (key, claims) = (TokenKey::new(b"key"), Claims { framework, executor, container });
            let token = key.sign(&claims);
            prop_assert_eq!(key.verify(&token, 0), Some(claims));
            let at = at.index(token.len());
            let changed = [&token[..at], &other, &token[at + 1..]].concat();
            prop_assert_eq!(key.verify(&changed, 0).is_some(), changed == token);
        }
    }
}
