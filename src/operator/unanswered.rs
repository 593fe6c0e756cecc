//! The part of `mesolith explain` on v0 drivers that the master's answers do not reach.

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

use super::{
    Master,
    explain::text,
    format::{self, span},
};

/// The master's `/explain/drivers`.
#[derive(Default, Deserialize, Serialize)]
pub struct Drivers {
    drivers: Vec<Driver>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Driver {
    pid: String,
    source: String,
    name: Option<String>,
    framework_id: Option<String>,
    cause: String,
    advice: String,
    attempts: u64,
    age_secs: f64,
}

impl Drivers {
    /// An older master has no such page.
    pub fn fetch(master: &Master) -> Result<Self, String> {
        match master.get("/explain/drivers", &[]) {
            Err(fault) if fault.status == Some(StatusCode::NOT_FOUND) => Ok(Self::default()),
            page => Ok(page?),
        }
    }

    /// Those that gave this id or this name.
    pub fn of(&self, id: &str, name: &str) -> Self {
        self.filter(|own| own.framework_id.as_deref() == Some(id) || own.name.as_deref() == Some(name))
    }

    pub fn is_empty(&self) -> bool {
        self.drivers.is_empty()
    }

    /// The answer for a word that means no framework, which is a `fault` unless it means a driver.
    pub fn instead_of(&self, word: &str, fault: String, as_json: bool) -> Result<String, String> {
        match self.of(word, word) {
            own if own.is_empty() => {
                let nameless = self.filter(|own| own.name.is_none()).describe();
                Err(nameless.iter().fold(fault, |fault, own| fault + "\n" + own.trim_end()))
            }
            own if as_json => Ok(format::json(&own)),
            own => Ok(own.describe().join("\n")),
        }
    }

    /// A paragraph for each.
    pub fn describe(&self) -> Vec<String> {
        let describe = |Driver { pid, source, name, cause, advice, attempts, age_secs, .. }: &Driver| {
            let who = name.as_ref().map_or_else(|| "a framework that has yet to authenticate".into(), String::clone);
            let times = if *attempts == 1 { "once,".into() } else { format!("{attempts} times, last") };
            let lines = [
                format!("The v0 driver of {who} gets no answer: {cause}."),
                format!("  It called from {source} as {pid}: {times} {} ago.", span(*age_secs)),
                format!("  What to do: {advice}."),
            ];
            text(lines.into_iter())
        };
        self.drivers.iter().map(describe).collect()
    }

    fn filter(&self, is_wanted: impl Fn(&Driver) -> bool) -> Self {
        Self { drivers: self.drivers.iter().filter(|own| is_wanted(own)).cloned().collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_driver_is_found_by_its_name_and_a_nameless_one_is_a_hint() {
        let driver = |name: Option<&str>, attempts: u64| {
            json!({"pid": "s@10.0.0.2:9", "source": "10.0.0.1", "name": name, "cause": "no\x1b", "advice": "mend it",
                   "attempts": attempts, "age_secs": 2})
        };
        let all: Drivers = serde_json::from_value(json!({"drivers": [driver(Some("m"), 3), driver(None, 1)]})).unwrap();
        let expected = r"The v0 driver of m gets no answer: no\u{1b}.
  It called from 10.0.0.1 as s@10.0.0.2:9: 3 times, last 2.0s ago.
  What to do: mend it.
";
        assert_eq!(all.instead_of("m", "unknown".into(), false).unwrap(), expected);
        let fault = all.instead_of("n", "unknown".into(), false).unwrap_err();
        assert!(fault.starts_with("unknown\nThe v0 driver of a framework that has yet to") && fault.contains("once,"));
    }
}
