//! Identifiers. Each one is safe to use as the name of a folder.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use mesolith_wire::v1;

use crate::{Invalid, invalid::refuse, quoted};

const LONGEST: usize = 255;

pub(crate) fn check(text: &str) -> Result<(), Invalid> {
    if text.is_empty() {
        refuse!("an id must not be empty");
    }
    if text.len() > LONGEST {
        refuse!("{} has {} bytes, and an id may have at most {LONGEST}", quoted(text), text.len());
    }
    if text == "." || text == ".." {
        refuse!("{} cannot be an id, since ids name folders", quoted(text));
    }
    if text.bytes().any(|byte| byte.is_ascii_control() || byte == b'/' || byte == b'\\') {
        refuse!("{} holds a slash, a backslash or a control character, which an id must not", quoted(text));
    }
    Ok(())
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident $(, $rest:ident)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            /// Accepts 1 to 255 bytes without slashes and control characters, except `.` and `..`.
            pub fn parse(text: &str) -> Result<Self, Invalid> {
                check(text).map(|()| Self(text.into()))
            }

            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// The id as a message.
            pub fn to_wire(&self) -> v1::$name {
                v1::$name { value: self.0.as_ref().into() $(, $rest: None)? }
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                Self::parse(text)
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0)
            }
        }
    };
}

id! {
    /// Names a framework. The master chooses it at the first subscription.
    FrameworkId
}
id! {
    /// Names an agent. The master chooses it at the first registration.
    AgentId
}
id! {
    /// Names an offer.
    OfferId
}
id! {
    /// Names a task within its framework, which chooses it and may use it again once the task has ended.
    ///
    /// ```
    /// use mesolith_model::TaskId;
    ///
    /// assert!(TaskId::parse("web.1").is_ok());
    /// assert!(TaskId::parse("../web").is_err());
    /// ```
    TaskId
}
id! {
    /// Names an executor within its framework and agent.
    ExecutorId
}
id! {
    /// Names one start of a command task or an executor, and its sandbox.
    ContainerId, parent
}

id! {
    /// Names a resource provider. Its agent chooses it at the first subscription.
    ResourceProviderId
}
id! {
    /// Names an operation within its framework, which chooses it and may use it again once the end is acknowledged.
    OperationId
}

impl FrameworkId {
    /// The id of the `number`th framework of a master.
    pub fn issue(master: uuid::Uuid, number: u64) -> Self {
        Self(format!("{master}-{number:04}").into())
    }
}

impl AgentId {
    /// The id of the `number`th agent of a master.
    pub fn issue(master: uuid::Uuid, number: u64) -> Self {
        Self(format!("{master}-S{number}").into())
    }
}

impl OfferId {
    /// The id of the `number`th offer of a master.
    pub fn issue(master: uuid::Uuid, number: u64) -> Self {
        Self(format!("{master}-O{number}").into())
    }
}

impl From<uuid::Uuid> for ContainerId {
    fn from(uuid: uuid::Uuid) -> Self {
        Self(uuid.to_string().into())
    }
}

impl From<&TaskId> for ExecutorId {
    /// A command task counts as its own executor.
    fn from(task: &TaskId) -> Self {
        Self(task.0.clone())
    }
}

/// Numbers one launch of a task or an executor, so that a late message about it cannot be taken for a successor
/// with the same id. The master counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Run(pub u64);
