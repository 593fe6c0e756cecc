//! Principals and their secrets, in Mesos's file formats.

use std::{collections::BTreeMap, fmt, str::FromStr};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use mesolith_model::{Invalid, quoted};
use ring::digest::{SHA256, digest};
use serde_json::Value;
use subtle::ConstantTimeEq;

use crate::strict;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A principal and its secret, which `Debug` leaves out.
///
/// It is parsed from `{"principal": "a", "secret": "b"}`, or from a line `a b`.
#[derive(Clone)]
pub struct Credential {
    principal: String,
    secret: String,
}

impl Credential {
    /// The principal must not be empty, and may hold no colon or control character.
    pub fn new(principal: impl Into<String>, secret: impl Into<String>) -> Result<Self, Invalid> {
        let principal = principal.into();
        if principal.is_empty() || principal.contains(|c: char| c == ':' || c.is_control()) {
            // With a colon, the rest is likely to be a secret.
            return Err(Invalid("a principal must not be empty, or hold a colon or a control character".into()));
        }
        Ok(Self { principal, secret: secret.into() })
    }

    /// Reads the value of an `Authorization` header. The secret may hold colons.
    pub fn from_basic(header: &[u8]) -> Option<Self> {
        let (scheme, encoded) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
        let text = String::from_utf8(BASE64.decode(encoded.trim()).ok()?).ok()?;
        let (principal, secret) = text.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        Self::new(principal, secret).ok()
    }

    /// The value of an `Authorization` header.
    pub fn to_basic(&self) -> String {
        format!("Basic {}", BASE64.encode(format!("{}:{}", self.principal, self.secret)))
    }

    /// Whose it is.
    pub fn principal(&self) -> &str {
        &self.principal
    }

    /// For protocols that prove it without sending it.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    fn from_json(value: &Value) -> Result<Self, Invalid> {
        match (value["principal"].as_str(), value["secret"].as_str()) {
            (Some(principal), Some(secret)) => Self::new(principal, secret),
            _ => Err(Invalid("expected an object with the strings principal and secret".into())),
        }
    }

    fn from_line(line: &str) -> Result<Self, Invalid> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [principal, secret] => Self::new(principal, secret),
            _ => Err(Invalid("expected JSON, or a principal and a secret with a space between".into())),
        }
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credential").field("principal", &self.principal).finish_non_exhaustive()
    }
}

impl FromStr for Credential {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match strict::trimmed(text) {
            line if !line.starts_with(['{', '[']) => Self::from_line(line),
            _ => Self::from_json(&strict::object(text)?.into()),
        }
    }
}

/// The principals that a daemon knows.
///
/// They are parsed from `{"credentials": [...]}`, or from a line for each.
#[derive(Clone, Debug, Default)]
pub struct Credentials(BTreeMap<String, Credential>);

impl Credentials {
    /// Whether that is a known principal with its secret. The time that it takes tells nothing about the secret.
    pub fn admit(&self, given: &Credential) -> bool {
        let known = self.get(&given.principal);
        // Digests have one length.
        let [wanted, offered] =
            [known.map_or("", Credential::secret), &given.secret].map(|own| digest(&SHA256, own.as_bytes()));
        bool::from(wanted.as_ref().ct_eq(offered.as_ref())) & known.is_some()
    }

    /// The credential of a principal.
    pub fn get(&self, principal: &str) -> Option<&Credential> {
        self.0.get(principal)
    }

    pub(crate) fn principals(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// How many principals there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn add(&mut self, credential: Result<Credential, Invalid>) -> Result<(), Invalid> {
        let credential = credential?;
        match self.0.insert(credential.principal.clone(), credential.clone()) {
            Some(earlier) if earlier.secret != credential.secret => {
                Err(Invalid(format!("the principal {} has another secret further up", quoted(&earlier.principal))))
            }
            _ => Ok(()),
        }
    }
}

impl FromStr for Credentials {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut all = Self::default();
        if strict::trimmed(text).starts_with(['{', '[']) {
            let listed = strict::items(strict::object(text)?.remove("credentials"));
            for (index, value) in listed.iter().enumerate() {
                all.add(Credential::from_json(value)).map_err(|fault| fault.within(format!("credentials[{index}]")))?;
            }
        } else {
            let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
            for (line, number) in lines.filter(|(line, _)| !line.trim().is_empty()) {
                all.add(Credential::from_line(line)).map_err(|fault| fault.within(format!("line {number}")))?;
            }
        }
        if all.0.is_empty() {
            // Half of a file that is being saved must not lock everybody out.
            return Err(Invalid(
                r#"it names no principal; expected {"credentials": [{"principal", "secret"}]}"#.into(),
            ));
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests;
