//! The messages of authentication.

use mesolith_model::Invalid;

use super::{
    Message,
    codec::{self, Budget, Raw, Value},
};

messages! {
    "mesos.internal"

    /// Begins an exchange on behalf of the driver at `pid`.
    AuthenticateMessage {
        1 required pid: String,
    }

    /// The SASL mechanisms to choose from.
    AuthenticationMechanismsMessage {
        1 repeated mechanisms: String,
    }

    /// The client's choice.
    AuthenticationStartMessage {
        1 required mechanism: String,
        2 optional data: Vec<u8>,
    }

    /// A challenge, or the response to one.
    AuthenticationStepMessage {
        1 required data: Vec<u8>,
    }

    /// The driver may subscribe.
    AuthenticationCompletedMessage {}

    /// The credentials are wrong. Drivers give up.
    AuthenticationFailedMessage {}

    /// The exchange has gone wrong. Drivers begin another at once.
    AuthenticationErrorMessage {
        1 optional error: String,
    }
}
