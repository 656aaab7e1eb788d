//! `top` on a real terminal, which tmux provides and reads back, and without one.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Folder;

const DEMO_STREAM: &str = "fpwalk inject demo/perf.data --symfs demo/sysroot -o -";

/// A shell in a pseudo-terminal of 100 by 30.
struct Terminal<'a>(&'a Folder);

impl<'a> Terminal<'a> {
    fn open(folder: &'a Folder) -> Self {
        let terminal = Terminal(folder);
        terminal.tmux("-f /dev/null new-session -d -x 100 -y 30 'timeout --foreground -s KILL 300 bash --norc'");
        terminal.run("stty -g >settings");
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        self.0.sh(&format!("env -u TMUX tmux -S socket {arguments}"))
    }

    fn press(&self, keys: &str) {
        self.tmux(&format!("send-keys {keys}"));
    }

    fn run(&self, command: &str) {
        self.press(&format!("'{command}' Enter"));
    }

    #[track_caller]
    fn wait_for(&self, text: &str) -> String {
        let start = Instant::now();
        loop {
            let screen = self.tmux("capture-pane -p");
            if screen.contains(text) {
                return screen;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "no `{text}` on\n{screen}");
            sleep(Duration::from_millis(50));
        }
    }

    /// The shell is back, on its own screen, with its cursor and its settings.
    #[track_caller]
    fn assert_restored(&self, status: i32) {
        let start = Instant::now();
        while self.tmux("display-message -p '#{alternate_on} #{cursor_flag} #{wrap_flag}'") != "0 1 1\n" {
            assert!(start.elapsed() < Duration::from_secs(60), "the screen was not given back");
            sleep(Duration::from_millis(50));
        }
        self.wait_for(&format!("status {status}, settings kept"));
        self.run("clear");
    }

    fn start_top(&self, command: &str) {
        self.run(&format!("{command}; s=$?; stty -g | cmp - settings && echo status $s, settings kept"));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.0.shell("tmux -S socket kill-server").status();
    }
}

#[test]
fn a_stream_can_be_browsed_and_the_terminal_is_restored_however_it_ends() {
    let folder = Folder::new();
    folder.sh(&format!("{DEMO_STREAM} >stream"));
    let terminal = Terminal::open(&folder);
    let top = r#"cat stream | sh -c "echo \$\$ >pid; exec fpwalk top -i - --symfs demo/sysroot""#;
    terminal.start_top(top);
    let screen = terminal.wait_for("759 samples (cpu-clock) at the end of the stream");
    assert!(screen.contains("Callers of checksum") && screen.contains("|- send_message"), "{screen}");
    terminal.press("t");
    terminal.wait_for("[by total]");
    terminal.press("Down Down");
    terminal.wait_for("Callers of handle_packet");
    terminal.tmux("resize-window -x 60 -y 12");
    assert!(terminal.wait_for("Callers of handle_packet").lines().count() <= 12);
    terminal.tmux("resize-window -x 100 -y 30");
    terminal.press("q");
    terminal.assert_restored(0);

    for (ending, status) in
        [("tmux -S socket send-keys C-c", 0), ("kill -TERM $(cat pid)", 143), ("kill -HUP $(cat pid)", 129)]
    {
        terminal.start_top(top);
        terminal.wait_for("Callers of checksum");
        folder.sh(ending);
        terminal.assert_restored(status);
    }
    terminal.start_top("fpwalk top -i demo/server.c");
    terminal.wait_for("fpwalk: error: demo/server.c");
    terminal.assert_restored(1);
}

/// The script does as ssh does: it asks for a password, and then polls the terminal for keys to send on.
#[test]
fn the_program_that_feeds_the_stream_gets_its_password_and_no_later_key() {
    const SSH: &str = "printf password: >&2; read -r word; echo $word >password; cat stream
        while :; do read -t 0 && touch woken; sleep 0.001; done";
    let folder = Folder::new();
    folder.sh(&format!("{DEMO_STREAM} >stream"));
    std::fs::write(folder.join("ssh"), format!("echo $$ >pid; {SSH}")).unwrap();
    let terminal = Terminal::open(&folder);
    terminal.start_top("bash ssh | sh -c \"echo \\$\\$ >top; exec fpwalk top -i - --symfs demo/sysroot\"");
    terminal.wait_for("password:");
    terminal.run("secret");
    terminal.wait_for("[by self]");
    // While `top` is stopped, the key waits for whoever looks.
    folder.sh("kill -STOP $(cat top); tmux -S socket send-keys t; sleep 0.3; kill -CONT $(cat top)");
    terminal.wait_for("[by total]");
    assert_eq!(folder.sh("kill $(cat pid); cat password; test ! -e woken"), "secret\n");
    terminal.press("q");
    terminal.assert_restored(0);
}

#[test]
fn without_a_terminal_a_live_process_gets_plain_refreshes() {
    let folder = Folder::new();
    folder.build_server("server", "");
    // The first refreshes may come before the first samples.
    let text = folder.sh("./server 999999999 & trap \"kill $!\" EXIT
        fpwalk top -p $! -e cpu-clock:u --delay 0.2 -n 300 | awk '{ print } /^Callers of checksum/ && ++n == 2 { exit }'");
    assert_eq!(text.matches("Callers of checksum").count(), 2, "{text}");
    assert!(text.contains("parse_request") && !text.contains('\x1b'), "{text}");

    let last = folder.sh(&format!("{DEMO_STREAM} | fpwalk top -i - --delay 100 --symfs demo/sysroot"));
    assert!(last.starts_with("759 samples (cpu-clock) at the end of the stream, 100.0% complete\n"), "{last}");
    folder.run("top -p 4194303").says(1, "4194303");
    folder.run("top --wall").says(2, "Add -p PID");
}
