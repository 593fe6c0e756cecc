//! `--rate_limits`: how fast frameworks may call.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use mesolith_model::{Invalid, quoted};
use mesolith_wire::{json, v1};

/// The limits by principal. The default limits nobody.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RateLimits {
    /// One that is listed without a rate is not limited.
    pub(crate) principals: BTreeMap<String, Option<Rate>>,
    /// For all other frameworks together.
    pub(crate) others: Option<Rate>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rate {
    /// From one call to the next.
    pub interval: Duration,
    /// How many calls may wait.
    pub capacity: Option<u64>,
}

impl Rate {
    fn new(field: &str, qps: Option<f64>, capacity: Option<u64>) -> Result<Option<Self>, Invalid> {
        let rate = |qps: f64| match qps > 0.0 {
            true => Ok(Self { interval: Duration::try_from_secs_f64(qps.recip()).unwrap_or(Duration::MAX), capacity }),
            false => Err(Invalid(format!("{field}: expected a number above 0, found {qps}"))),
        };
        qps.map(rate).transpose()
    }
}

impl FromStr for RateLimits {
    type Err = Invalid;

    /// Reads a `RateLimits` in JSON. An unknown field is refused, since a misspelt one would lift a limit.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let decoded =
            json::from_slice::<v1::RateLimits>(text.as_bytes()).map_err(|fault| Invalid(fault.to_string()))?;
        if let Some(unknown) = decoded.ignored.first() {
            return Err(Invalid(unknown.to_string()));
        }
        let v1::RateLimits { limits, aggregate_default_qps, aggregate_default_capacity } = decoded.message;
        let mut principals = BTreeMap::new();
        for (at, limit) in limits.into_iter().enumerate() {
            let rate = Rate::new(&format!("limits[{at}].qps"), limit.qps, limit.capacity)?;
            if principals.insert(limit.principal.clone(), rate).is_some() {
                return Err(Invalid(format!("the principal {} is named twice", quoted(&limit.principal))));
            }
        }
        let others = Rate::new("aggregate_default_qps", aggregate_default_qps, aggregate_default_capacity)?;
        Ok(Self { principals, others })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capacity_counts_only_beside_a_rate() {
        let text = r#"{"limits": [{"principal": "a", "qps": 4, "capacity": "7"}, {"principal": "b", "capacity": 1}],
            "aggregate_default_qps": 1e-300}"#;
        let limits: RateLimits = text.parse().unwrap();
        let a = Rate { interval: Duration::from_millis(250), capacity: Some(7) };
        assert_eq!(limits.principals, [("a".into(), Some(a)), ("b".into(), None)].into());
        assert_eq!(limits.others, Some(Rate { interval: Duration::MAX, capacity: None }));
        assert_eq!(r#"{"aggregate_default_capacity": 1}"#.parse(), Ok(RateLimits::default()));
    }

    #[test]
    fn each_fault_is_named() {
        for (text, cause) in [
            (r#"{"limits": [{"principal": "a", "qps": 0}]}"#, "limits[0].qps: expected a number above 0, found 0"),
            (r#"{"aggregate_default_qps": "NaN"}"#, "aggregate_default_qps: expected a number above 0"),
            (r#"{"limits": [{"principal": "a"}, {"principal": "a"}]}"#, r#""a" is named twice"#),
            (r#"{"limits": [{"principal": "a", "qsp": 1}]}"#, r#"did you mean "qps""#),
            (r#"{"limits": [{"qps": 1}]}"#, "limits[0].principal: required"),
            (r#"{"aggregate_default_capacity": -1}"#, "expected an integer from 0"),
        ] {
            let fault = text.parse::<RateLimits>().unwrap_err();
            assert!(fault.0.contains(cause), "{fault}");
        }
    }
}
