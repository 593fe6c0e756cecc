//! A headless Chromium with one tab, driven through the DevTools protocol.

use std::{
    env, fs,
    io::ErrorKind,
    net::TcpStream,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::harness::{Daemon, PATIENCE, eventually};

const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-port=0",
    // Its sandbox needs what root and containers lack, and it sees only the test's own pages.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-background-networking",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// A browser is heavy, so the tests take turns.
static TURN: Mutex<()> = Mutex::new(());

struct Process {
    child: Child,
    profile: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        _ = self.child.wait();
    }
}

/// A script that throws, a breach of the page's security policy and an `alert` each fail the test.
pub struct Browser {
    socket: WebSocket<TcpStream>,
    session: Option<Value>,
    calls: u64,
    /// What is typed into a prompt for a name and a password, and how many there have been.
    answer: Value,
    pub prompts: usize,
    _process: Process,
}

impl Browser {
    /// None, after saying so, if Chromium is not installed.
    pub fn start() -> Option<Self> {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("chromium");
        command.args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display())).process_group(0);
        command.env("HOME", profile.path()).env("TMPDIR", profile.path());
        let child = match command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            Err(fault) if fault.kind() == ErrorKind::NotFound => {
                assert!(env::var_os("MESOLITH_TEST_ALL").is_none_or(|all| all != "1"), "chromium is not installed");
                eprintln!("skipped: chromium is not installed");
                return None;
            }
            child => child.unwrap(),
        };
        Some(Self::attach(Process { child, profile, _turn: turn }))
    }

    fn attach(process: Process) -> Self {
        let (address, path) = eventually("Chromium's port", || {
            let text = fs::read_to_string(process.profile.path().join("DevToolsActivePort")).ok()?;
            text.split_once("\n/").map(|(port, path)| (format!("127.0.0.1:{port}"), path.trim().to_owned()))
        });
        let stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (socket, _) = tungstenite::client(format!("ws://{address}/{path}"), stream).unwrap();
        let mut browser = Self { socket, session: None, calls: 0, answer: Value::Null, prompts: 0, _process: process };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Runtime", "Log", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1400);
        browser
    }

    /// The result of a method, or null if it failed, as one does that meets a navigation.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        loop {
            let mut message: Value = serde_json::from_slice(&self.socket.read().unwrap().into_data()).unwrap();
            if message["id"] == id {
                return message["result"].take();
            }
            let is_fault = ["Runtime.exceptionThrown", "Page.javascriptDialogOpening"].map(Value::from);
            let is_fault = is_fault.contains(&message["method"]) || message["params"]["entry"]["source"] == "security";
            assert!(!is_fault, "{message:#}");
            let request = &message["params"]["requestId"];
            if message["method"] == "Fetch.requestPaused" {
                self.send("Fetch.continueRequest", json!({"requestId": request}));
            } else if message["method"] == "Fetch.authRequired" {
                self.prompts += 1;
                self.send(
                    "Fetch.continueWithAuth",
                    json!({"requestId": request, "authChallengeResponse": self.answer}),
                );
            }
        }
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        self.socket.send(Message::text(call.to_string())).unwrap();
        self.calls
    }

    /// From now on it types this name and password into each prompt for them, or with `None` dismisses it.
    pub fn answer_prompts(&mut self, login: Option<(&str, &str)>) {
        self.answer = match login {
            Some((name, password)) => json!({"response": "ProvideCredentials", "username": name, "password": password}),
            None => json!({"response": "CancelAuth"}),
        };
        self.call("Fetch.enable", json!({"handleAuthRequests": true}));
    }

    /// The value of an expression, which may be a promise.
    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let params = json!({"expression": script, "awaitPromise": true, "returnByValue": true});
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(answer["exceptionDetails"].is_null(), "{}", answer["exceptionDetails"]["exception"]["description"]);
        answer["result"]["value"].take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        let deadline = Instant::now() + PATIENCE;
        while self.eval(&format!("Boolean({condition})")) != true {
            if Instant::now() > deadline {
                let page = self.eval("`${location}\n${document.body.innerText}`");
                panic!("waited in vain for {condition} at {}", page.as_str().unwrap_or_default());
            }
            sleep(Duration::from_millis(50));
        }
    }

    /// Goes to a view, such as `/tasks?show=failed`.
    #[track_caller]
    pub fn open(&mut self, master: &Daemon, view: &str) {
        self.call("Page.navigate", json!({"url": format!("http://{}/#{view}", master.address)}));
        self.sees("h1", "");
        self.draw();
    }

    /// Waits for the frame that shows what has just been done.
    pub fn draw(&mut self) {
        self.eval("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    pub fn resize(&mut self, width: u32) {
        let metrics = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Waits for a visible element with each of the pieces of `text`, which `|` separates.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        self.until(&find(selector, text));
    }

    #[track_caller]
    pub fn lacks(&mut self, selector: &str, text: &str) {
        self.until(&format!("!{}", find(selector, text)));
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        self.until(&format!("((own) => own && !own.click())({})", find(selector, text)));
        self.draw();
    }

    /// Waits until the elements have exactly these texts.
    #[track_caller]
    pub fn lists(&mut self, selector: &str, texts: &[&str]) {
        let all = format!("[...document.querySelectorAll({})].map((own) => own.textContent)", json!(selector));
        self.until(&format!("JSON.stringify({all}) === JSON.stringify({})", json!(texts)));
    }

    /// Presses keys, such as `g`, `Enter` and `Escape`.
    pub fn press(&mut self, keys: &[&str]) {
        for &key in keys {
            let (text, code) = match key {
                "Enter" => ("\r", 13),
                "Escape" => ("", 27),
                "Tab" => ("", 9),
                _ => (key, 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event);
            }
            self.draw();
        }
    }

    /// Checks what must hold for every view: nothing of a user's became markup, no value is missing, and it fits a phone.
    #[track_caller]
    pub fn is_sound(&mut self) {
        self.lacks(".waiting", "");
        assert_eq!(self.eval("document.querySelector('main img, dialog img, [onerror]')?.outerHTML"), Value::Null);
        assert_eq!(
            self.eval(r"document.body.innerText.match(/.*(undefined|NaN|\[object |not be loaded).*/)"),
            Value::Null
        );
        self.resize(380);
        self.until("innerWidth === 380 && document.documentElement.scrollWidth <= innerWidth");
        self.resize(1400);
    }
}

fn find(selector: &str, text: &str) -> String {
    let (selector, pieces) = (json!(selector), json!(Vec::from_iter(text.split('|'))));
    let fits = format!("own.checkVisibility() && {pieces}.every((piece) => own.textContent.includes(piece))");
    format!("[...document.querySelectorAll({selector})].find((own) => {fits})")
}
