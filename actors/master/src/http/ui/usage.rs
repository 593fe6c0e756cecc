//! `/ui/usage.json`: the cluster's total, used and offered resources over the last hours.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError},
    time::Duration,
};

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::Name;
use mesolith_runtime::http::{self, Refusal};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::Edge;

const STEP: Duration = Duration::from_secs(10);
/// Six hours.
const MOST_SAMPLES: usize = 2160;

#[derive(Clone, Copy)]
struct Sample {
    time: f64,
    /// Total, used and offered, each of [`Name::STANDARD`].
    amounts: [[f64; Name::STANDARD.len()]; 3],
}

impl Sample {
    async fn take(edge: &Edge) -> Result<Self, Refusal> {
        let (now, sums) = edge.read(|state, now| (now, state.totals())).await?;
        Ok(Self {
            time: now.as_secs_f64(),
            amounts: sums.map(|sum| Name::STANDARD.map(|name| sum.get(&name).to_f64())),
        })
    }

    fn to_json(self) -> Value {
        let names = Name::STANDARD.map(|name| name.to_string());
        let [total, used, offered] = self.amounts.map(|own| BTreeMap::from_iter(names.iter().zip(own)));
        json!({"time": self.time, "total": total, "used": used, "offered": offered})
    }
}

/// The latest samples, oldest first.
#[derive(Clone)]
pub(super) struct History(Arc<(Once, Mutex<VecDeque<Sample>>)>);

impl Default for History {
    fn default() -> Self {
        Self(Arc::new((Once::new(), Mutex::default())))
    }
}

impl History {
    /// Takes samples for as long as the first worker that calls this runs.
    pub fn record(&self, edge: &Edge) {
        let (history, edge) = (self.clone(), edge.clone());
        let record = async move {
            loop {
                if let Ok(sample) = Sample::take(&edge).await {
                    history.push(sample);
                }
                tokio::time::sleep(STEP).await;
            }
        };
        self.0.0.call_once(|| drop(actix::spawn(record)));
    }

    fn samples(&self) -> MutexGuard<'_, VecDeque<Sample>> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&self, sample: Sample) {
        let mut samples = self.samples();
        if samples.len() == MOST_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }

    fn after(&self, time: f64) -> Vec<Sample> {
        self.samples().iter().filter(|sample| sample.time > time).copied().collect()
    }
}

#[derive(Deserialize)]
struct Query {
    #[serde(default)]
    since: f64,
}

/// The samples after `since`, and last one of this moment.
pub(super) async fn page(
    request: HttpRequest,
    history: web::Data<History>,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let query = web::Query::<Query>::from_query(request.query_string())
        .map_err(|_| Refusal::bad_request("expected at most one parameter 'since', in seconds since the epoch"))?;
    let mut samples = history.after(query.since);
    samples.push(Sample::take(&edge).await?);
    let write = || serde_json::to_vec(&json!({"samples": Value::from_iter(samples.into_iter().map(Sample::to_json))}));
    http::render(&request, write).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_samples_are_kept_and_only_later_ones_are_given() {
        let history = History::default();
        (1..=3000).for_each(|time| history.push(Sample { time: time.into(), amounts: Default::default() }));
        let times = |after| Vec::from_iter(history.after(after).iter().map(|sample| sample.time));
        assert_eq!((times(0.0).len(), times(0.0)[0]), (MOST_SAMPLES, 841.0));
        assert_eq!(times(2998.0), [2999.0, 3000.0]);
    }
}
