//! Names of resources.

use std::{fmt, sync::Arc};

use crate::{Invalid, invalid::refuse, quoted};

const LONGEST: usize = 255;

/// What a resource is called. The usual names take no memory and compare as integers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Interned);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Interned {
    Cpus,
    Gpus,
    Mem,
    Disk,
    Ports,
    Other(Arc<str>),
}

impl Name {
    /// Processor cores.
    pub const CPUS: Self = Self(Interned::Cpus);
    /// Graphics processors.
    pub const GPUS: Self = Self(Interned::Gpus);
    /// Memory, in MB.
    pub const MEM: Self = Self(Interned::Mem);
    /// Disk space, in MB.
    pub const DISK: Self = Self(Interned::Disk);
    /// Network ports.
    pub const PORTS: Self = Self(Interned::Ports);
    /// The scalars that endpoints and metrics always show.
    pub const STANDARD: [Self; 4] = [Self::CPUS, Self::GPUS, Self::MEM, Self::DISK];

    /// Accepts any text of 1 to 255 bytes.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(match text {
            "cpus" => Self::CPUS,
            "gpus" => Self::GPUS,
            "mem" => Self::MEM,
            "disk" => Self::DISK,
            "ports" => Self::PORTS,
            "" => refuse!("a resource needs a name"),
            _ if text.len() > LONGEST => refuse!("the name {} is longer than {LONGEST} bytes", quoted(text)),
            _ => Self(Interned::Other(text.into())),
        })
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Interned::Cpus => "cpus",
            Interned::Gpus => "gpus",
            Interned::Mem => "mem",
            Interned::Disk => "disk",
            Interned::Ports => "ports",
            Interned::Other(text) => text,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
