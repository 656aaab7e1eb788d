//! Fetching from elfutils' own server, on the loopback address.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::fixture::{Board, Outcome, RISCV, UNKNOWN, program_source};

struct Server {
    process: Child,
    url: String,
}

impl Server {
    /// Serves the board's folder `served`, once it has found the program with this build id there.
    fn start(board: &Board, build_id: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        board.run("gcc", &["-shared", "-fPIC", &program_source("loopback.c"), "-o", "loopback.so"], "gcc");
        let mut command = Command::new("debuginfod");
        command.env("LD_PRELOAD", board.path("loopback.so"));
        command.args(["-Z", ".tar", "-d", ":memory:", "-c", "1", "-p", &port]).arg(board.path("served"));
        command
            .env_remove("DEBUGINFOD_URLS")
            .env("HOME", board.path("served"))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let server =
            Self { process: command.spawn().expect("install debuginfod"), url: format!("http://127.0.0.1:{port}") };
        let (url, deadline) = (
            format!("{}/buildid/{build_id}/source/usr/src/debug/app/app.c", server.url),
            Instant::now() + Duration::from_secs(60),
        );
        while !Command::new("curl")
            .args(["-sf", "--noproxy", "*", &url])
            .output()
            .expect("install curl")
            .status
            .success()
        {
            assert!(Instant::now() < deadline, "debuginfod doesn't serve {url}");
            std::thread::sleep(Duration::from_millis(100));
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn with_urls(board: &Board, urls: &str, arguments: &[&str]) -> Outcome {
    board.shell(&format!(r#"no_proxy='*' DEBUGINFOD_TIMEOUT=2 DEBUGINFOD_URLS='{urls}' exec "$@""#), arguments)
}

#[test]
fn programs_and_debug_files_are_fetched_into_the_standard_cache() {
    let board = Board::new(RISCV);
    // As in a distribution's packages, so that only the server has the source.
    let app =
        board.build("root/app", &["-g", &format!("-fdebug-prefix-map={}=/usr/src/debug/app/", program_source(""))]);
    fs::copy(program_source("app.c"), board.new_file("package/usr/src/debug/app/app.c")).unwrap();
    let id = app.build_id.as_deref().unwrap();
    board.record(&app, &[app.address("private_function"), app.address("outer") + 2]);
    board.objcopy(&["--only-keep-debug", "root/app", "package/app.debug"]);
    board.objcopy(&["--strip-all", "root/app", "package/a"]);
    board.new_file("served/debug.tar");
    board.run("tar", &["-C", "package", "-cf", "served/debug.tar", "./a", "./app.debug", "./usr"], "tar");
    let server = Server::start(&board, id);
    assert_eq!(board.script(&[]).names, [UNKNOWN; 2]);
    assert!(!board.path("home/.cache").exists());

    let script = with_urls(&board, &server.url, &["script", "--inline"]);
    assert_eq!(script.names, ["private_function", "innermost", "middle", "outer"]);
    script.assert_says(&["fetched the code of /app from", "fetched the debug info of /app from"]);
    let cached = board.path(&format!("home/.cache/debuginfod_client/{id}"));
    assert_eq!(fs::read(cached.join("executable")).unwrap(), fs::read(board.path("package/a")).unwrap());

    let annotated = with_urls(&board, &server.url, &["annotate", "outer"]);
    annotated.assert_says(&["fetched the text of"]);
    assert!(annotated.stdout.contains("middle(cell); /* line 26 */"), "{}", annotated.stdout);

    // A program with symbols needs its debug file only for inlined functions and lines.
    board.objcopy(&["--strip-debug", "root/app"]);
    fs::remove_dir_all(&cached).unwrap();
    assert_eq!(with_urls(&board, &server.url, &["script", "--symfs", "root"]).stderr, "");
    assert_eq!(with_urls(&board, &server.url, &["script", "--symfs", "root", "--inline"]).names.len(), 4);

    let url = server.url.clone();
    drop(server);
    let offline = with_urls(&board, &url, &["script", "--symfs", "root", "--inline"]);
    assert_eq!((offline.names.len(), &*offline.stderr), (4, ""));
}

#[test]
fn a_server_that_never_answers_is_given_up_on_once() {
    let board = Board::new(RISCV);
    let app = board.build("root/app", &[]);
    let other = app.at("/other").with_build_id(Some("aabbccdd".into()));
    board.record_all(&[(&app, &[app.address("outer")]), (&other, &[app.address("outer")])]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = with_urls(&board, &format!("http://{}", silent.local_addr().unwrap()), &["script"]);
    assert_eq!(script.names, [UNKNOWN; 2]);
    script.assert_says(&["the debuginfod server http://127.0.0.1:", "check DEBUGINFOD_URLS"]);
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}
