//! Reads the master's flags about agents that are away.

use std::time::Duration;

use mesolith_master::Recovery;
use mesolith_model::{Invalid, units};

use crate::{Error, flags::Flags};

pub(crate) fn read(flags: &Flags) -> Result<Recovery, Error> {
    let number = |name| flags.read(name, |text| text.trim().trim_end_matches('%').parse::<f64>());
    Ok(Recovery {
        agent_reregister_timeout: flags.get("agent_reregister_timeout"),
        agent_removal_limit: number("recovery_agent_removal_limit")? / 100.0,
        agent_removal_interval: flags.read("agent_removal_rate_limit", interval)?,
        agent_recovery_factor: number("allocator_agent_recovery_factor")?,
        allocator_recovery_timeout: flags.get("allocator_recovery_timeout"),
        max_agent_count: flags.get("registry_max_agent_count"),
        max_agent_age: flags.get("registry_max_agent_age"),
        gc_interval: flags.get("registry_gc_interval"),
    })
}

/// The time between two events at a rate such as `2/10mins`.
fn interval(rate: &str) -> Result<Duration, Invalid> {
    if rate.trim().is_empty() {
        return Ok(Duration::ZERO);
    }
    let parts = rate.split_once('/').and_then(|(count, period)| Some((count.trim().parse().ok()?, period)));
    match parts {
        Some((count @ 1u32.., period)) => Ok(units::parse_duration(period)? / count),
        _ => Err(Invalid("expected COUNT/DURATION with a count of at least 1, such as 1/10mins".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::tests::master;

    #[test]
    fn the_defaults_of_the_flags_are_those_of_the_library() {
        assert_eq!(read(&master(&[]).unwrap()), Ok(Recovery::default()));
    }

    #[test]
    fn a_rate_becomes_an_interval_and_a_percentage_a_fraction() {
        let flags = master(&["--slave_removal_rate_limit=4/2mins", "--recovery_agent_removal_limit=25%"]).unwrap();
        let recovery = read(&flags).unwrap();
        assert_eq!((recovery.agent_removal_interval, recovery.agent_removal_limit), (Duration::from_secs(30), 0.25));
        for rate in ["5", "0/1mins", "-1/1mins", "1/soon"] {
            let error = read(&master(&[&format!("--agent_removal_rate_limit={rate}")]).unwrap()).unwrap_err();
            assert!(error.0.starts_with("--agent_removal_rate_limit: "), "{error}");
        }
    }
}
