//! Capabilities and resource limits: which a container gets, and how a process takes them on.

use mesolith_wire::v1::{self, capability_info::Capability, r_limit_info::r_limit::Type};
use prost::Message;
use rustix::{
    io::Errno,
    process::{self, Resource},
    thread::{self, CapabilitySet, CapabilitySets},
};

use super::Config;
use crate::protocol::cause;

/// Mesos numbers a capability as the kernel does, plus this.
const FIRST_CAPABILITY: i32 = Capability::Chown as i32;

/// Sets of capabilities, as the kernel's bits. Journals hold this, so its tags never change.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Capabilities {
    #[prost(uint64, tag = "1")]
    bounding: u64,
    #[prost(uint64, optional, tag = "2")]
    effective: Option<u64>,
}

impl Capabilities {
    /// What a container gets, given what it asks for. `None` leaves it those of its user.
    #[allow(deprecated)]
    pub fn choose(config: &Config, linux: Option<&v1::LinuxInfo>) -> Result<Option<Self>, String> {
        let asked = linux.and_then(|own| own.effective_capabilities.as_ref().or(own.capability_info.as_ref()));
        let effective = asked.or(config.effective_capabilities.as_ref()).map(bits).transpose()?;
        let most = config.bounding_capabilities.as_ref().map(bits).transpose()?;
        let asked = linux.and_then(|own| own.bounding_capabilities.as_ref()).map(bits).transpose()?;
        let Some(bounding) = asked.or(most).or(effective) else { return Ok(None) };
        check_within(bounding, most.unwrap_or(u64::MAX), "the agent's --bounding_capabilities")?;
        check_within(effective.unwrap_or(0), bounding, "the bounding capabilities")?;
        Ok(Some(Self { bounding, effective }))
    }

    /// The part that comes before the switch of user.
    pub fn bound(&self) -> Result<(), String> {
        let own = thread::capabilities(None).map_err(cause)?.permitted.bits();
        check_within(self.effective.unwrap_or(0), own, "the agent's own capabilities")?;
        for capability in each(!self.bounding) {
            match thread::remove_capability_from_bounding_set(capability) {
                // The kernel knows no more.
                Err(Errno::INVAL) => break,
                other => other.map_err(cannot_set)?,
            }
        }
        thread::set_keep_capabilities(true).map_err(cannot_set)
    }

    /// The part that comes after it. Only ambient capabilities outlast the start of a program that root does not run.
    pub fn grant(&self) -> Result<(), String> {
        let granted = CapabilitySet::from_bits_retain(self.effective.unwrap_or(0));
        let own = thread::capabilities(None).map_err(cause)?;
        thread::set_capabilities(None, CapabilitySets { inheritable: granted, ..own }).map_err(cannot_set)?;
        each(granted.bits())
            .try_for_each(|one| thread::configure_capability_in_ambient_set(one, true).map_err(cannot_set))
    }
}

fn cannot_set(errno: Errno) -> String {
    format!("cannot set its capabilities: {}", cause(errno))
}

fn each(bits: u64) -> impl Iterator<Item = CapabilitySet> {
    (0..u64::BITS).map(|number| 1 << number).filter(move |bit| bits & bit != 0).map(CapabilitySet::from_bits_retain)
}

fn bits(info: &v1::CapabilityInfo) -> Result<u64, String> {
    info.capabilities.iter().try_fold(0, |bits, number| match Capability::try_from(*number) {
        Ok(Capability::Unknown) | Err(_) => Err("a capability is not one that Linux has".into()),
        Ok(_) => Ok(bits | 1 << (number - FIRST_CAPABILITY)),
    })
}

fn check_within(wanted: u64, allowed: u64, whose: &str) -> Result<(), String> {
    let known = |one: CapabilitySet| Capability::try_from(FIRST_CAPABILITY + one.bits().trailing_zeros() as i32).ok();
    let names: Vec<_> = each(wanted & !allowed).filter_map(known).map(|own| own.as_str_name()).collect();
    if names.is_empty() { Ok(()) } else { Err(format!("{whose} lack {}", names.join(", "))) }
}

/// Refuses limits that no process could be given.
pub fn check_rlimits(rlimits: &[v1::r_limit_info::RLimit]) -> Result<(), String> {
    for (at, rlimit) in rlimits.iter().enumerate() {
        let name = rlimit.r#type().as_str_name();
        return Err(match (rlimit.soft, rlimit.hard) {
            _ if resource(rlimit.r#type()).is_none() => "an rlimit has no type, or an unknown one".into(),
            _ if rlimits[..at].iter().any(|other| other.r#type == rlimit.r#type) => format!("{name} is given twice"),
            (Some(_), None) | (None, Some(_)) => {
                format!("{name} needs both 'soft' and 'hard', or neither for no limit")
            }
            (Some(soft), Some(hard)) if soft > hard => format!("{name}: 'soft' is {soft}, above the 'hard' of {hard}"),
            _ => continue,
        });
    }
    Ok(())
}

/// Puts limits on the calling process.
pub fn set_rlimits(rlimits: &[v1::r_limit_info::RLimit]) -> Result<(), String> {
    for (rlimit, resource) in rlimits.iter().filter_map(|rlimit| Some((rlimit, resource(rlimit.r#type())?))) {
        process::setrlimit(resource, process::Rlimit { current: rlimit.soft, maximum: rlimit.hard }).map_err(
            |errno| {
                let own = process::getrlimit(resource).maximum.map_or("none".into(), |most| most.to_string());
                format!(
                    "cannot set {}: {}; the agent's hard limit is {own}",
                    rlimit.r#type().as_str_name(),
                    cause(errno)
                )
            },
        )?;
    }
    Ok(())
}

fn resource(kind: Type) -> Option<Resource> {
    Some(match kind {
        Type::Unknown => return None,
        Type::RlmtAs => Resource::As,
        Type::RlmtCore => Resource::Core,
        Type::RlmtCpu => Resource::Cpu,
        Type::RlmtData => Resource::Data,
        Type::RlmtFsize => Resource::Fsize,
        Type::RlmtLocks => Resource::Locks,
        Type::RlmtMemlock => Resource::Memlock,
        Type::RlmtMsgqueue => Resource::Msgqueue,
        Type::RlmtNice => Resource::Nice,
        Type::RlmtNofile => Resource::Nofile,
        Type::RlmtNproc => Resource::Nproc,
        Type::RlmtRss => Resource::Rss,
        Type::RlmtRtprio => Resource::Rtprio,
        Type::RlmtRttime => Resource::Rttime,
        Type::RlmtSigpending => Resource::Sigpending,
        Type::RlmtStack => Resource::Stack,
    })
}
