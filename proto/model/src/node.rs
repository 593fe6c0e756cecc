//! Where a daemon is, and what it says it is.

use std::net::{IpAddr, SocketAddr};

use mesolith_wire::v1;

/// The Mesos version that the APIs report. Clients parse it as integers and switch features by it.
pub const MESOS_VERSION: &str = "1.11.0";

/// The version of Mesolith itself.
pub const MESOLITH_VERSION: &str = env!("CARGO_PKG_VERSION");

/// The name and address under which others reach a daemon.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    /// What the daemon calls its host.
    pub hostname: String,
    /// The advertised address, which need not be the one that it listens on.
    pub address: SocketAddr,
}

impl Node {
    /// The address as a message.
    pub fn to_wire(&self) -> v1::Address {
        v1::Address {
            hostname: Some(self.hostname.clone()),
            ip: Some(self.address.ip().to_string()),
            port: self.address.port().into(),
        }
    }

    /// The libprocess address of a master on this node.
    pub fn master_pid(&self) -> String {
        format!("master@{}", self.address)
    }

    /// The libprocess address of an agent on this node.
    pub fn agent_pid(&self) -> String {
        format!("slave(1)@{}", self.address)
    }

    /// Describes a master on this node.
    pub fn master_info(&self, id: uuid::Uuid) -> v1::MasterInfo {
        use v1::master_info::{Capability, capability::Type};
        let capability = |kind: Type| Capability { r#type: Some(kind.into()) };
        v1::MasterInfo {
            id: id.to_string(),
            // Clients expect the first octet in the lowest byte.
            ip: match self.address.ip() {
                IpAddr::V4(ip) => u32::from_le_bytes(ip.octets()),
                IpAddr::V6(_) => 0,
            },
            port: self.address.port().into(),
            pid: Some(self.master_pid()),
            hostname: Some(self.hostname.clone()),
            version: Some(MESOS_VERSION.into()),
            address: Some(self.to_wire()),
            capabilities: [Type::AgentUpdate, Type::AgentDraining, Type::QuotaV2].map(capability).into(),
            ..Default::default()
        }
    }
}
