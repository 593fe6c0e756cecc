//! The call EXPORT. The agent's actor checks the sender, and the text goes past it to the stats actor.

use mesolith_model::executor::Caller;
use mesolith_runtime::http::Refusal;
use mesolith_stats::Export;
use mesolith_wire::v1::executor::call;
use tokio::sync::oneshot;

use super::Edge;
use crate::actor::Input;

pub(super) async fn relay(edge: &Edge, caller: Caller, export: call::Export) -> Result<(), Refusal> {
    let (verdict, answer) = oneshot::channel();
    edge.agent.do_send(Input::Read(Box::new(move |state, _| _ = verdict.send(state.export_sender(&caller)))));
    let container = answer.await.map_err(Refusal::stopping)??;
    let task = export.task_id.map(|id| id.value);
    edge.stats.export(Export { container, token: None, task, json: export.json.into() }).await
}
