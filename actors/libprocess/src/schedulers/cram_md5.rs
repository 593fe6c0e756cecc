//! The SASL mechanism of RFC 2195: the client answers a challenge with its name and a keyed hash of it.

use md5::{Digest, Md5};
use mesolith_access::{Credential, Credentials};
use subtle::ConstantTimeEq;
use uuid::Uuid;

pub(super) const NAME: &str = "CRAM-MD5";
const BLOCK: usize = 64;

/// One that is never made again.
pub(super) fn challenge() -> String {
    let (first, second) = Uuid::new_v4().as_u64_pair();
    format!("<{first}.{second}@mesolith>")
}

/// The credential that `response` proves, or else the principal that it names, if that is known. An unknown name may
/// be a secret in the wrong place.
pub(super) fn verify(challenge: &str, response: &[u8], all: &Credentials) -> Result<Credential, Option<String>> {
    let (principal, proof) = str::from_utf8(response).ok().and_then(|text| text.rsplit_once(' ')).ok_or(None)?;
    let known = all.get(principal);
    let wanted = hmac(known.map_or("", Credential::secret).as_bytes(), challenge.as_bytes());
    let is_right = bool::from(wanted.as_bytes().ct_eq(proof.to_ascii_lowercase().as_bytes()));
    known.filter(|_| is_right).cloned().ok_or_else(|| known.map(|_| principal.into()))
}

/// RFC 2104, in hexadecimal.
fn hmac(secret: &[u8], text: &[u8]) -> String {
    let mut key = if secret.len() > BLOCK { Md5::digest(secret).to_vec() } else { secret.to_vec() };
    key.resize(BLOCK, 0);
    let keyed = |pad: u8| Md5::new_with_prefix(Vec::from_iter(key.iter().map(|byte| byte ^ pad)));
    let inner = keyed(0x36).chain_update(text).finalize();
    keyed(0x5c).chain_update(inner).finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CHALLENGE: &str = "<1896.697170952@postoffice.reston.mci.net>";

    fn judge(response: impl AsRef<[u8]>) -> Result<String, Option<String>> {
        let all = r#"{"credentials": [{"principal": "tim", "secret": "tanstaaftanstaaf"},
                                      {"principal": "a b", "secret": "c"}]}"#;
        verify(CHALLENGE, response.as_ref(), &all.parse().unwrap()).map(|own| own.principal().into())
    }

    #[test]
    fn the_examples_of_rfc_2195_and_rfc_2202_hold() {
        assert_eq!(judge("tim b913a602c7eda7a495b4e6e7334d3890"), Ok("tim".into()));
        assert_eq!(judge("tim B913A602C7EDA7A495B4E6E7334D3890"), Ok("tim".into()));
        let text = b"Test Using Larger Than Block-Size Key - Hash Key First";
        assert_eq!(hmac(&[0xaa; 80], text), "6b1ab7fe4bd7bf8f0b62e6ce61b9d0cd");
    }

    #[test]
    fn only_a_known_principal_with_its_own_secret_and_this_challenge_passes() {
        let proof = |secret: &str, challenge: &str| hmac(secret.as_bytes(), challenge.as_bytes());
        assert_eq!(judge(format!("a b {}", proof("c", CHALLENGE))), Ok("a b".into()));
        assert_eq!(judge(format!("tim {}", proof("c", CHALLENGE))), Err(Some("tim".into())));
        assert_eq!(judge(format!("a b {}", proof("c", &challenge()))), Err(Some("a b".into())));
        assert_eq!(judge(format!("nobody {}", proof("", CHALLENGE))), Err(None));
        assert_ne!(challenge(), challenge());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_guess_passes(start in "(tim |tim|)", rest in any::<Vec<u8>>()) {
            prop_assert!(judge([start.into_bytes(), rest].concat()).is_err());
        }
    }
}
