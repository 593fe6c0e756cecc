//! The figures of a scenario, as a table and as JSON.

use std::time::Duration;

use serde::{Serialize, Serializer, ser::SerializeMap};

/// One case of a scenario. All its cases have the same figures.
pub struct Row {
    case: String,
    figures: Vec<(String, f64)>,
}

impl Row {
    pub fn new(case: impl ToString) -> Self {
        Self { case: case.to_string(), figures: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: f64) -> Self {
        self.figures.push((name.into(), value));
        self
    }

    pub fn count(self, name: &str, count: usize) -> Self {
        self.with(name, count as f64)
    }

    /// Adds the microseconds that each of `count` things has taken.
    pub fn each(self, name: &str, time: Duration, count: usize) -> Self {
        self.with(name, time.as_secs_f64() * 1e6 / count as f64)
    }

    /// Adds the median, the 99th percentile and the longest.
    pub fn latencies(mut self, name: &str, mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        for (label, percent) in [("p50", 50), ("p99", 99), ("max", 100)] {
            let time = times.get((times.len() * percent).div_ceil(100).saturating_sub(1));
            self = self.with(&format!("{name}_{label}_ms"), time.map_or(f64::NAN, |own| own.as_secs_f64() * 1e3));
        }
        self
    }

    /// Runs a case three times, and takes the median of each figure.
    pub fn median_of_three(mut run: impl FnMut() -> crate::Result<Self>) -> crate::Result<Self> {
        let (mut first, second, third) = (run()?, run()?, run()?);
        for (((_, one), (_, two)), (_, three)) in first.figures.iter_mut().zip(second.figures).zip(third.figures) {
            *one = one.clamp(two.min(three), two.max(three));
        }
        Ok(first)
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("case", &self.case)?;
        self.figures.iter().try_for_each(|(name, value)| map.serialize_entry(name, &((value * 1e3).round() / 1e3)))?;
        map.end()
    }
}

/// Prints a line for each case, or for each figure if there are more of those.
pub fn print(rows: &[Row]) {
    let Some(first) = rows.first() else { return };
    let mut lines = vec![[String::new()].into_iter().chain(first.figures.iter().map(|own| own.0.clone())).collect()];
    for row in rows {
        lines.push([row.case.clone()].into_iter().chain(row.figures.iter().map(|own| number(own.1))).collect());
    }
    if first.figures.len() > rows.len() {
        let column = |index| lines.iter().map(|line: &Vec<String>| String::clone(&line[index])).collect();
        lines = (0..=first.figures.len()).map(column).collect();
    }
    let width = |index: usize| lines.iter().map(|line| line[index].len()).max().unwrap_or(0);
    for line in &lines {
        let cells = line.iter().enumerate().skip(1).map(|(index, cell)| format!("  {cell:>0$}", width(index)));
        println!("  {:<1$}{2}", line[0], width(0), cells.collect::<String>());
    }
}

fn number(value: f64) -> String {
    if value.abs() >= 100.0 || value.fract() == 0.0 { format!("{value:.0}") } else { format!("{value:.2}") }
}
