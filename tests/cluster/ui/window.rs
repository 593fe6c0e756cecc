//! What all views share: empty and disconnected states, the keyboard, themes and the narrow window.

use rustix::process::Signal;
use serde_json::json;

use super::{Browser, MARKUP, launch, start};
use crate::harness::{Cluster, eventually};

#[test]
fn each_view_of_an_empty_cluster_says_so_and_the_page_outlasts_its_master() {
    let Some(mut browser) = Browser::start() else { return };
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let views = [
        ("/", "No agent has registered|mesolith agent --master=127.0.0.1:"),
        ("/frameworks", "No framework has subscribed"),
        ("/executors", "No custom executor is running"),
        ("/roles", "No role is in use"),
        ("/reservations", "Nothing is reserved"),
        ("/providers", "No provider is connected"),
        ("/providers?tab=operations", "No operation is open"),
        ("/hooks", "The master has no hooks"),
        ("/maintenance", "No maintenance is planned"),
        ("/tasks/f/%3Cimg%20src=x%3E", "The master knows no task <img src=x>"),
        ("/frameworks/%E0%A4%A", "The master knows no framework %E0%A4%A"),
        ("/agents/a", "The master knows no agent a"),
        ("/roles/r", "The master knows no role r"),
        ("/constructor", "Nothing is at this address"),
        ("/agents", "No agent has registered"),
    ];
    for (view, text) in views {
        browser.open(&master, view);
        browser.sees(".empty", text);
        browser.is_sound();
    }

    master.stop(Signal::KILL);
    browser.sees("[role=alert]", &format!("The master at {} does not answer|as of", master.address));
    browser.sees("[role=status]", "Offline");
    browser.is_sound();
    master.start(&[]);
    let _agent = cluster.agent(&master, &["--hostname=node-1"]);
    browser.sees("tr", "node-1");
    browser.sees("[role=status]", "Live");
    browser.lacks("[role=alert]", "");
}

#[test]
fn the_keyboard_reaches_a_task_and_the_theme_and_the_menu_follow_the_window() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, _agent, _cluster) = start(&[]);
    launch(&mut scheduler, "first", "sleep 600");
    browser.open(&master, "/");
    browser.press(&["?"]);
    browser.sees("dialog", "Keyboard shortcuts");
    browser.press(&["Escape", "g", "t", "j"]);
    // The row keeps the focus while another comes before it.
    scheduler.launch("second", "sleep 600");
    browser.lists("tbody td:first-child a", &["second", MARKUP]);
    browser.press(&["Enter"]);
    browser.sees("h1", MARKUP);
    assert_eq!(
        browser.eval("[document.title, document.activeElement.tagName]"),
        json!([format!("{MARKUP} · Mesolith"), "MAIN"])
    );

    let is_dark = "getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/)[0] < 128";
    for (scheme, dark) in [("light", false), ("dark", true)] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        assert_eq!(browser.eval(is_dark), dark);
    }
    browser.click("button[title='Light theme']", "");
    browser.eval("window.old = true");
    browser.call("Page.reload", json!({}));
    browser.until("!window.old && document.querySelector('h1')");
    assert_eq!(browser.eval(is_dark), false);

    browser.resize(380);
    browser.lacks(".sidebar a", "Agents");
    browser.click("button[aria-label=Menu]", "");
    browser.click(".sidebar a", "Agents");
    browser.sees("tr", "node-1");
    browser.lacks(".sidebar a", "Agents");
}

#[test]
fn a_hidden_tab_gives_up_its_stream_and_catches_up_when_it_is_shown() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, _agent, _cluster) = start(&[]);
    let hide = |hidden: bool| {
        format!(
            "Object.defineProperty(document, 'hidden', {{value: {hidden}, configurable: true}}).dispatchEvent(new Event('visibilitychange'))"
        )
    };
    browser.open(&master, "/tasks");
    browser.eval(&hide(true));
    eventually("the stream's end", || (master.metric("master/operator_event_stream_subscribers") == 0.0).then_some(()));
    launch(&mut scheduler, "t", "sleep 600");
    browser.lacks("[role=alert], td", "");
    browser.eval(&hide(false));
    browser.sees("tr", MARKUP);
}
