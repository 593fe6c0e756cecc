use std::path::Path;

use actix::{Actor, Context, Handler, System};
use mesolith_model::{Quota, Weight};
use mesolith_runtime::store::{Durability, Options, Store, Write};
use tokio::sync::mpsc;

use crate::{Fact, Record, Recorded, Registry, backup};

struct Owner(mpsc::UnboundedSender<u64>);

impl Actor for Owner {
    type Context = Context<Self>;
}

impl Handler<Recorded> for Owner {
    type Result = ();

    fn handle(&mut self, Recorded(ticket): Recorded, _: &mut Context<Self>) {
        self.0.send(ticket.unwrap()).unwrap();
    }
}

/// Returns what the registry held before.
fn record(path: Option<&Path>, batches: Vec<Vec<Fact>>) -> Vec<Fact> {
    System::new().block_on(async {
        let ((registry, before), (sender, mut tickets)) = (Registry::open(path).unwrap(), mpsc::unbounded_channel());
        let (registry, last) = (registry.start(Owner(sender).start().recipient()).unwrap(), 10 * batches.len() as u64);
        (1..).zip(batches).for_each(|(number, facts)| registry.do_send(Record { ticket: 10 * number, facts }));
        while last > 0 && tickets.recv().await != Some(last) {}
        before
    })
}

fn quota(role: &str, guarantees: &str) -> Fact {
    Fact::Quota(role.parse().unwrap(), Quota { guarantees: guarantees.parse().unwrap(), ..Quota::default() })
}

#[test]
fn the_latest_fact_about_each_role_outlives_the_process_and_an_empty_quota_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("registry.db");
    let weight = Fact::Weight("eng/web".parse().unwrap(), Weight::new(2.5).unwrap());
    let batches = vec![
        vec![quota("a", "cpus:1"), quota("b", "cpus:1")],
        vec![weight.clone(), quota("a", "mem:2"), quota("b", "")],
    ];
    assert_eq!(record(Some(&path), batches), []);
    assert_eq!(record(Some(&path), vec![]), [quota("a", "mem:2"), weight]);
}

#[test]
fn a_registry_in_memory_confirms_and_forgets() {
    record(None, vec![vec![quota("a", "cpus:1")]]);
    assert_eq!(record(None, vec![]), []);
}

#[test]
fn a_damaged_fact_or_a_newer_format_is_refused_by_name() {
    for (format, key, cause) in
        [(1, "quota/a", "\"quota/a\""), (1, "other", "no such key"), (3, "", "format version 3")]
    {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("registry.db");
        let store = Store::open(&path, Options { durability: Durability::PowerLoss, format }).unwrap();
        store.write_now(&[Write::Put(key.into(), vec![0xff])]).unwrap();
        let error = Registry::open(Some(&path)).err().unwrap().to_string();
        assert!(error.contains("registry.db") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_backup_reads_the_same_as_people_save_it() {
    let (facts, mut text) = (vec![quota("a", "cpus:1"), quota("b", "mem:2")], Vec::new());
    backup::write(&facts, &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    for saved in [text.trim_end().into(), format!("\u{feff}{}", text.replace('\n', " \r\n\r\n"))] {
        assert_eq!(backup::read(saved.as_bytes()).unwrap(), facts);
    }
    assert!((0..text.len() - 1).all(|length| backup::read(&text.as_bytes()[..length]).is_err()));
}

#[test]
fn a_bad_backup_is_refused_with_its_line() {
    let (first, fact) = (r#"{"mesolith_registry":2}"#, r#"{"key":"weight/a","value":{"role":"a","weight":2}}"#);
    for (lines, expected) in [
        (&["SQLite format 3"][..], "line 1: this is not the output of"),
        (&[r#"{"mesolith_registry":99}"#], "line 1: the backup has format version 99"),
        (&[first, fact], "line 3: the backup is cut short"),
        (&[first, fact, fact], "line 3: \"weight/a\" occurs twice"),
        (&[first, &fact.replace("/a", "/b")], "line 2: the key is \"weight/b\", and the value is about"),
        (&[first, &fact.replace(":2", ":-2")], "line 2: \"weight/a\": "),
        (&[first, &fact.replace(":2", ":2,\"wieght\":3")], "wieght"),
        (&[first, "{}"], "line 2: expected \"key\" and \"value\""),
        (&[first, r#"{"end":true}"#, fact], "line 3: there is more after"),
    ] {
        let error = backup::read(lines.join("\n").as_bytes()).unwrap_err().0;
        assert!(error.contains(expected), "{error}");
    }
}
