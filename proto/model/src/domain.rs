//! Fault domains: the `--domain` flag.

use std::str::FromStr;

use mesolith_wire::{
    Encoding,
    v1::{self, domain_info::fault_domain},
};

use crate::{Invalid, invalid::refuse};

/// Where a daemon stands.
///
/// ```
/// let text = r#"{"fault_domain": {"region": {"name": "eu"}, "zone": {"name": "eu-1"}}}"#;
/// assert_eq!(text.parse::<mesolith_model::Domain>()?.zone, "eu-1");
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    /// Agents outside the master's region are offered only to frameworks that are REGION_AWARE.
    pub region: String,
    /// A part of the region.
    pub zone: String,
}

impl Domain {
    /// Reads a message. One without a fault domain counts as none.
    pub fn from_wire(wire: v1::DomainInfo) -> Option<Self> {
        wire.fault_domain.map(|domain| Self { region: domain.region.name, zone: domain.zone.name })
    }

    /// The domain as a message.
    pub fn to_wire(&self) -> v1::DomainInfo {
        let region = fault_domain::RegionInfo { name: self.region.clone() };
        let zone = fault_domain::ZoneInfo { name: self.zone.clone() };
        v1::DomainInfo { fault_domain: Some(v1::domain_info::FaultDomain { region, zone }) }
    }
}

impl serde::Serialize for Domain {
    /// As a `DomainInfo`.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let places = serde_json::json!({"region": {"name": self.region}, "zone": {"name": self.zone}});
        serializer.collect_map([("fault_domain", places)])
    }
}

impl FromStr for Domain {
    type Err = Invalid;

    /// Reads a `DomainInfo` in JSON.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let decoded = Encoding::Json.decode(text.as_bytes()).map_err(|error| Invalid(error.to_string()))?;
        match Self::from_wire(decoded.message) {
            Some(domain) => Ok(domain),
            None => refuse!(r#"expected {{"fault_domain": {{"region": {{"name": ..}}, "zone": {{"name": ..}}}}}}"#),
        }
    }
}
