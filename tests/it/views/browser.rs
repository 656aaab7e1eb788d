//! Headless Chromium, driven through the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --window-size=1400,900 --remote-debugging-pipe";

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    session: Option<Value>,
    /// The id of the last navigation that finished.
    loaded: Value,
}

impl Browser {
    /// Starts Chromium with its profile in `directory`, which must be the user's own.
    pub fn start(directory: &Path) -> Self {
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3 and replies on 4.
        command.args(["-c", r#"exec timeout -s KILL 300 chromium "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"]);
        command.args(FLAGS.split_whitespace()).arg(format!("--user-data-dir={}", directory.join("chromium").display()));
        if directory.metadata().unwrap().uid() == 0 {
            // It doesn't start as root otherwise.
            command.arg("--no-sandbox");
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Browser { child, replies, last_id: 0, session: None, loaded: Value::Null };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Page.enable", json!({}));
        browser.call("Page.setLifecycleEventsEnabled", json!({ "enabled": true }));
        browser.call("Runtime.enable", json!({}));
        browser
    }

    /// Returns when the page has loaded. `file` may end in a fragment.
    pub fn open(&mut self, file: &Path) {
        let reply = self.call("Page.navigate", json!({ "url": format!("file://{}", file.display()) }));
        while self.loaded != reply["loaderId"] {
            self.receive();
        }
    }

    pub fn eval(&mut self, expression: &str) -> Value {
        let parameters = json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let reply = self.call("Runtime.evaluate", parameters);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].clone()
    }

    /// Moves the mouse to the middle of the element that `expression` gives, and returns that point.
    pub fn hover(&mut self, expression: &str) -> (Value, Value) {
        let bounds = self.eval(&format!("({expression}).getBoundingClientRect().toJSON()"));
        let middle =
            |start: &str, size: &str| json!(bounds[start].as_f64().unwrap() + bounds[size].as_f64().unwrap() / 2.0);
        let (x, y) = (middle("x", "width"), middle("y", "height"));
        self.call("Input.dispatchMouseEvent", json!({ "type": "mouseMoved", "x": x, "y": y }));
        (x, y)
    }

    pub fn click(&mut self, expression: &str) {
        let (x, y) = self.hover(expression);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press(&mut self, key: &str) {
        let text = if key.len() == 1 { key } else { "" };
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key, "text": text }));
    }

    pub fn type_text(&mut self, text: &str) {
        text.chars().for_each(|letter| self.press(&letter.to_string()));
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut message = json!({ "id": self.last_id, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        // If Chromium is gone, `receive` says so.
        let _ = self.child.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes());
        loop {
            let reply = self.receive();
            if reply["id"] == self.last_id {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].clone();
            }
        }
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium did not answer: is Debian's package chromium installed?");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        assert_ne!(message["method"], "Runtime.exceptionThrown", "{message}");
        if message["method"] == "Page.lifecycleEvent" && message["params"]["name"] == "load" {
            self.loaded = message["params"]["loaderId"].clone();
        }
        message
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends when its pipe closes.
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
