//! The secret in an export URL.

use std::{fmt, hint::black_box};

/// Entitles its holder to export for one executor. It has no `Display`, and `Debug` hides it.
#[derive(Clone)]
pub struct Token(Box<str>);

impl Token {
    /// Wraps a secret, which must be safe in a URL's path.
    pub fn new(secret: &str) -> Self {
        Self(secret.into())
    }

    /// The secret, for the executor's environment and the agent's store alone.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl PartialEq for Token {
    /// Takes the same time wherever the two differ.
    fn eq(&self, other: &Self) -> bool {
        let difference = self.0.bytes().zip(other.0.bytes()).fold(0, |sum, (a, b)| black_box(sum | (a ^ b)));
        self.0.len() == other.0.len() && difference == 0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_equals_only_itself_and_does_not_show() {
        let token = Token::new("abc");
        assert_eq!(token, Token::new("abc"));
        assert!(["", "ab", "abd", "bbc", "abcd"].iter().all(|other| token != Token::new(other)));
        assert_eq!(format!("{token:?}"), "Token(..)");
    }
}
