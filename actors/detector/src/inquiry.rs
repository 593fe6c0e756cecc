//! Finds the leader among several masters by asking them.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use crate::{
    Backoff, CONNECT_TIMEOUT, Detector,
    address::{Address, LONGEST_LIST},
};

const CALL: &str = r#"{"type":"GET_HEALTH"}"#;
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How often the other masters are asked whether they have taken over, and how long any may take to say so.
const ROUND: Duration = Duration::from_secs(2);

enum Answer {
    Leads,
    /// It is a standby, which may know who leads.
    Follows(Option<Address>),
}

/// It borrows nothing, so that it can be a task.
fn ask(detector: &Detector, master: &Address, patience: Duration) -> impl Future<Output = io::Result<Answer>> + use<> {
    let (detector, master) = (detector.clone(), master.to_string());
    async move { timeout(patience, exchange(&detector, &master)).await? }
}

async fn exchange(detector: &Detector, master: &str) -> io::Result<Answer> {
    let mut reply = send(detector, master, &format!("GET /leading HTTP/1.1\r\nHost: {master}\r\n\r\n")).await?;
    // Mesos lacks that page, and tells only those who may call it whether it leads.
    if reply.0 == 404 {
        let mut head = format!("POST /api/v1 HTTP/1.1\r\nHost: {master}\r\nContent-Type: application/json\r\n");
        head.extend(detector.authorization(master).map(|value| format!("Authorization: {value}\r\n")));
        reply = send(detector, master, &format!("{head}Content-Length: {}\r\n\r\n{CALL}", CALL.len())).await?;
    }
    match reply {
        // The caller's own request will meet the refusal, and report it.
        (200 | 401 | 403, _) => Ok(Answer::Leads),
        (307 | 503, named) => Ok(Answer::Follows(named)),
        (400, _) if !detector.is_tls() => Err(io::Error::other("it answers 400; if it speaks TLS, give https://")),
        (other, _) => Err(io::Error::other(format!("it answers {other}"))),
    }
}

/// The status of the reply, and where it redirects to.
async fn send(detector: &Detector, master: &str, request: &str) -> io::Result<(u16, Option<Address>)> {
    let mut socket = detector.dial(master).await?;
    socket.write_all(request.as_bytes()).await?;
    socket.flush().await?;
    let (mut socket, mut received) = (socket.take(16 << 10), Vec::new());
    while socket.read_buf(&mut received).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut reply = httparse::Response::new(&mut headers);
        if reply.parse(&received).map_err(|_| io::Error::other("it does not speak HTTP"))?.is_complete() {
            let location = reply.headers.iter().find(|header| header.name.eq_ignore_ascii_case("location"));
            return Ok((reply.code.unwrap_or_default(), location.and_then(|header| authority(header.value))));
        }
    }
    Err(io::Error::other("it closed the connection"))
}

fn authority(location: &[u8]) -> Option<Address> {
    Address::parse(str::from_utf8(location).ok()?.split_once("//")?.1.split('/').next()?).ok()
}

/// Each master is asked again and again on its own, so that one that hangs holds up no other. A leader that is missing
/// from the list is asked too, once a standby has named it.
pub(crate) async fn leader(detector: &Detector, masters: &[Address]) -> Result<Address, String> {
    // The clones share what this loads.
    detector.tls().map_err(|fault| fault.to_string())?;
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    let mut known: Vec<_> = masters.iter().map(|master| (master.clone(), Backoff::new(LONGEST_PAUSE), None)).collect();
    let mut asking = JoinSet::new();
    let ask_after = |pause, index: usize, master: Address| {
        let answer = ask(detector, &master, CONNECT_TIMEOUT);
        async move {
            sleep(pause).await;
            (index, answer.await)
        }
    };
    asking.extend(masters.iter().enumerate().map(|(index, master)| ask_after(Duration::ZERO, index, master.clone())));
    while let Ok(Some(Ok((index, answer)))) = tokio::time::timeout_at(deadline, asking.join_next()).await {
        known[index].2 = Some(match answer {
            Ok(Answer::Leads) => return Ok(known.swap_remove(index).0),
            Ok(Answer::Follows(named)) => {
                let is_new = |named: &Address| known.iter().all(|(master, ..)| master != named);
                if let Some(named) = named.filter(is_new).filter(|_| known.len() < 2 * LONGEST_LIST) {
                    asking.spawn(ask_after(LONGEST_PAUSE, known.len(), named.clone()));
                    known.push((named, Backoff::new(LONGEST_PAUSE), None));
                }
                Ok(())
            }
            Err(fault) => Err(fault),
        });
        if known.iter().all(|(.., last)| matches!(last, Some(Err(_)))) {
            break;
        }
        let (master, backoff, _) = &mut known[index];
        asking.spawn(ask_after(backoff.next_delay(), index, master.clone()));
    }
    let seen = known.iter().map(|(master, _, last)| match last {
        None => format!("{master} does not answer"),
        Some(Ok(())) => format!("{master} is a standby"),
        Some(Err(fault)) => format!("{master}: {fault}"),
    });
    Err(seen.collect::<Vec<_>>().join("; "))
}

/// The leader is asked only when another seems to have taken over, since that may be the same one by another name.
pub(crate) async fn superseded(detector: &Detector, masters: &[Address], leader: &Address) {
    loop {
        sleep(ROUND.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        let others = masters.iter().filter(|master| *master != leader);
        let mut asking: JoinSet<_> = others.map(|master| ask(detector, master, ROUND)).collect();
        while let Some(answer) = asking.join_next().await {
            if matches!(answer, Ok(Ok(Answer::Leads)))
                && !matches!(ask(detector, leader, ROUND).await, Ok(Answer::Leads))
            {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::tests::bound_socket;

    /// Gives these answers in turn, and the last for ever. Without any it hangs.
    async fn master(answers: &[&str]) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let answers: Vec<_> = answers.iter().map(|answer| format!("HTTP/1.1 {answer}\r\n\r\n")).collect();
        tokio::spawn(async move {
            for answer in answers.iter().chain(answers.last().into_iter().cycle()) {
                let (mut socket, _) = listener.accept().await.unwrap();
                let _ = socket.read(&mut [0; 1024]).await;
                let _ = socket.write_all(answer.as_bytes()).await;
            }
            std::future::pending::<()>().await;
        });
        address
    }

    fn detector(masters: &[&str]) -> Detector {
        masters.join(",").parse().unwrap()
    }

    #[tokio::test]
    async fn the_winner_of_an_election_is_found_beside_masters_that_are_down_or_hang() {
        let ((_socket, down), hung) = (bound_socket(), master(&[]).await);
        let winner = master(&["503 No", "503 No", "200 OK"]).await;
        assert_eq!(detector(&[&down, &hung, &winner]).leader().await.unwrap(), winner);
    }

    #[tokio::test]
    async fn a_leader_that_is_not_listed_is_found_through_a_standby() {
        let ((_socket, down), leader) = (bound_socket(), master(&["200 OK"]).await);
        let standby = master(&[&format!("307 Go\r\nlocation: //{leader}/master/api/v1")]).await;
        assert_eq!(detector(&[&down, &standby]).open().await.unwrap().1, leader);
    }

    #[tokio::test]
    async fn a_master_without_the_page_is_asked_by_a_call() {
        let ((_socket, down), mesos) = (bound_socket(), master(&["404 What", "200 OK", "500 No"]).await);
        assert_eq!(detector(&[&down, &mesos]).leader().await.unwrap(), mesos);
    }

    #[tokio::test]
    async fn when_no_master_is_there_the_error_has_the_fault_of_each() {
        let ((_socket, down), stranger) = (bound_socket(), master(&["404 What"]).await);
        let error = detector(&[&down, &stranger]).leader().await.unwrap_err().to_string();
        assert!(error.contains(&format!("{down}: Connection refused")), "{error}");
        assert!(error.ends_with(&format!("{stranger}: it answers 404")), "{error}");
    }

    #[tokio::test]
    async fn a_leader_is_superseded_when_another_leads_and_it_does_not() {
        let (hung, other, same) = (master(&[]).await, master(&["200 OK"]).await, master(&["200 OK"]).await);
        let (failed_over, aliased) = (detector(&[&hung, &other]), detector(&[&same, &other]));
        tokio::select! {
            () = failed_over.superseded(&hung) => {}
            () = aliased.superseded(&same) => panic!("it still says that it leads"),
        }
    }
}
