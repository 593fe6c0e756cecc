//! `Debug` for the messages that hold secrets, so that no log line shows one.

use std::fmt::{self, Debug, Formatter};

use crate::v1::{Credential, secret};

struct Redacted;

impl Debug for Redacted {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}

impl Debug for Credential {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let secret = self.secret.as_ref().map(|_| Redacted);
        f.debug_struct("Credential").field("principal", &self.principal).field("secret", &secret).finish()
    }
}

impl Debug for secret::Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value").field("data", &Redacted).finish()
    }
}
