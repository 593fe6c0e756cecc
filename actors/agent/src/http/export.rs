//! The call EXPORT. The agent's actor checks the sender, and the text goes past it to the stats actor.

use mesolith_model::executor::Caller;
use mesolith_runtime::http::Refusal;
use mesolith_stats::Export;
use mesolith_wire::v1::executor::call;

use super::Edge;
use crate::actor::Bearer;

pub(super) async fn relay(edge: &Edge, caller: Caller, bearer: Bearer, export: call::Export) -> Result<(), Refusal> {
    let container =
        edge.read(move |state, _| state.vouch(&bearer).and_then(|()| state.export_sender(&caller))).await??;
    let task = export.task_id.map(|id| id.value);
    edge.stats.export(Export { container, token: None, task, json: export.json.into() }).await
}
