//! The registry in ZooKeeper, without a master.

use std::{collections::BTreeMap, net::SocketAddr};

use actix::{Actor, Addr, Context, Handler, System};
use mesolith_detector::zookeeper::Url;
use mesolith_model::{AgentId, Node};
use mesolith_registry::{
    Fact, Record, Recorded, RegistryActor,
    zookeeper::{self, Candidacy, Journal},
};
use mesolith_wire::registry::{Agent, agent::Standing};
use tokio::{
    io::{AsyncReadExt, copy},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

use super::{inspect, start};
use crate::harness::PATIENCE;

struct Owner(watch::Sender<u64>);

impl Actor for Owner {
    type Context = Context<Self>;
}

impl Handler<Recorded> for Owner {
    type Result = ();

    fn handle(&mut self, Recorded(ticket): Recorded, _: &mut Context<Self>) {
        self.0.send_replace(ticket.unwrap());
    }
}

struct Leader {
    candidacy: Candidacy,
    election: u64,
    registry: Addr<RegistryActor>,
    writing: JoinHandle<zookeeper::Error>,
    recorded: watch::Receiver<u64>,
    ticket: u64,
}

impl Leader {
    /// Claims the registry without waiting for its turn, and returns the facts in it.
    async fn claim(url: &str) -> (Self, Vec<Fact>) {
        let info = node(1).master_info(uuid::Uuid::new_v4());
        let candidacy = Candidacy::new(&url.parse().unwrap(), 2 * PATIENCE, &info, &[]).await.unwrap();
        let ((journal, facts), (sender, recorded)) = (Journal::claim(&candidacy).await.unwrap(), watch::channel(0));
        let election = journal.election();
        let (registry, writing) = journal.start(Owner(sender).start().recipient(), PATIENCE);
        (Self { candidacy, election, registry, writing: actix::spawn(writing), recorded, ticket: 0 }, facts)
    }

    fn send(&mut self, facts: Vec<Fact>) {
        self.ticket += 1;
        self.registry.do_send(Record { ticket: self.ticket, facts });
    }

    async fn record(&mut self, facts: Vec<Fact>) -> Result<(), String> {
        self.send(facts);
        tokio::select! {
            Ok(_) = self.recorded.wait_for(|ticket| *ticket == self.ticket) => Ok(()),
            error = &mut self.writing => Err(error.unwrap().to_string()),
        }
    }
}

fn node(name_length: usize) -> Node {
    Node { hostname: "h".repeat(name_length), address: ([192, 0, 2, 1], 5051).into() }
}

fn id(number: usize) -> AgentId {
    AgentId::parse(&format!("5c0ffee5-0000-4000-8000-000000000000-S{number:06}")).unwrap()
}

fn agent(number: usize, size: usize) -> Fact {
    let agent = Agent { standing: Standing::Admitted.into(), address: node(size).to_wire(), ..Agent::default() };
    Fact::Agent(id(number), Some(agent.into()))
}

async fn read(url: &str) -> Vec<Fact> {
    zookeeper::read(&url.parse::<Url>().unwrap()).await.unwrap().unwrap()
}

/// Passes connections on to `server`, and cuts each after so many bytes from the client and to it.
async fn cutter(server: SocketAddr, mut limits: impl FnMut() -> (u64, u64) + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("zk://{}/mesos", listener.local_addr().unwrap());
    let relay = async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, (up, down)) = (TcpStream::connect(server).await.unwrap(), limits());
            let ((requests, mut to_client), (answers, mut to_server)) = (near.split(), far.split());
            let (mut requests, mut answers) = (requests.take(up), answers.take(down));
            tokio::select! {
                _ = copy(&mut requests, &mut to_server) => {}
                _ = copy(&mut answers, &mut to_client) => {}
            }
        }
    };
    actix::spawn(relay);
    url
}

#[test]
fn a_crowd_of_records_a_huge_record_and_a_huge_fact_are_all_kept() {
    let Some((_cluster, server)) = start() else { return };
    System::new().block_on(async {
        let (mut leader, none) = Leader::claim(&server.url()).await;
        let facts: Vec<_> = (0..110_000).map(|number| agent(number, 20)).chain([agent(110_000, 3 << 20)]).collect();
        facts[..10_000].iter().for_each(|fact| leader.send(vec![fact.clone()]));
        leader.record(facts[10_000..].to_vec()).await.unwrap();
        assert!(none.is_empty() && Leader::claim(&server.url()).await.1 == facts);
    });
}

#[test]
fn the_nodes_stay_few_and_small_under_endless_changes_while_a_backup_reads_them() {
    let Some((_cluster, server)) = start() else { return };
    System::new().block_on(async {
        let (mut leader, _) = Leader::claim(&server.url()).await;
        for round in 1..1200 {
            leader.record(vec![Fact::Agent(id(round - 1), None), agent(round, 1)]).await.unwrap();
        }
        let (url, big) = (server.url(), |round: usize| vec![agent(0, 300_000 + round), agent(1, 300_000 + round)]);
        let sizes = async |most: (i32, i32)| {
            let client = url.parse::<Url>().unwrap().connect(PATIENCE).await.unwrap();
            let (names, head) = client.get_children("/log_replicas/registry").await.unwrap();
            let mut bytes = 0;
            for name in names {
                bytes += client.get_data(&format!("/log_replicas/registry/{name}")).await.unwrap().1.data_length;
            }
            assert!(head.num_children < most.0 && bytes < most.1, "{} nodes, {bytes} bytes", head.num_children);
        };
        sizes((300, 100_000)).await;
        leader.record(big(0)).await.unwrap();
        for round in 1..20 {
            let (outcome, seen) = tokio::join!(leader.record(big(round)), read(&url));
            assert!(outcome.is_ok() && [big(round - 1), big(round)].contains(&seen[..2].to_vec()));
        }
        sizes((20, 2_500_000)).await;
    });
}

#[test]
fn a_leader_stores_nothing_once_another_has_claimed_the_registry_or_its_node_is_gone() {
    let Some((_cluster, server)) = start() else { return };
    System::new().block_on(async {
        let (mut first, _) = Leader::claim(&server.url()).await;
        first.record(vec![agent(1, 1)]).await.unwrap();
        let (mut second, _) = Leader::claim(&server.url()).await;
        assert!(second.election > first.election);
        assert_eq!(first.record(vec![agent(2, 1)]).await.unwrap_err(), "somebody else has taken over the registry");
        second.candidacy.confirm().await.unwrap();
        second.candidacy.withdraw().await.unwrap();
        assert!(second.candidacy.confirm().await.is_err());
        assert!(second.record(vec![agent(3, 1)]).await.unwrap_err().contains("node in ZooKeeper is gone"));
        assert_eq!(read(&server.url()).await, [agent(1, 1)]);
    });
}

#[test]
fn a_record_that_is_cut_off_halfway_leaves_nothing() {
    let Some((_cluster, server)) = start() else { return };
    System::new().block_on(async {
        let (cuts, mut cut) = watch::channel(0);
        let limits = move || {
            cuts.send_modify(|connections| *connections += 1);
            (if *cuts.borrow() == 1 { 1 << 20 } else { 0 }, u64::MAX)
        };
        let url = cutter(server.address, limits).await;
        let (mut leader, _) = Leader::claim(&url).await;
        leader.record(vec![agent(0, 1)]).await.unwrap();
        leader.send((0..20).map(|number| agent(number, 100_000)).collect());
        cut.wait_for(|connections| *connections > 1).await.unwrap();
        assert_eq!(read(&server.url()).await, [agent(0, 1)]);
        let (mut successor, facts) = Leader::claim(&server.url()).await;
        successor.record(vec![agent(1, 1)]).await.unwrap();
        assert_eq!((facts, read(&server.url()).await), (vec![agent(0, 1)], vec![agent(0, 1), agent(1, 1)]));
    });
    assert_eq!(
        inspect(&server, async |client| client.list_children("/mesos/log_replicas/registry").await).unwrap().len(),
        2
    );
}

#[test]
fn requests_and_answers_that_are_lost_cost_no_term_and_no_fact() {
    let Some((_cluster, server)) = start() else { return };
    System::new().block_on(async {
        let (mut random, mut least) = (fastrand::Rng::with_seed(7), [5000].into_iter());
        let limits = move || (random.u64(300_000..900_000), least.next().unwrap_or(400) + random.u64(..1500));
        let url = cutter(server.address, limits).await;
        let (mut leader, _) = Leader::claim(&url).await;
        let (mut random, mut expected) = (fastrand::Rng::with_seed(8), BTreeMap::new());
        for round in 0..150 {
            let (number, size) = (random.usize(..8), if round % 25 == 24 { 600_000 } else { 1 + round });
            leader.record(vec![agent(number, size)]).await.unwrap();
            expected.insert(number, agent(number, size));
        }
        assert!(read(&server.url()).await.into_iter().eq(expected.into_values()));
    });
}
