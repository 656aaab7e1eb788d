//! Fetching files by build id from the servers in `DEBUGINFOD_URLS`, into the cache that gdb, perf and elfutils share.
//!
//! `curl` does the transfer, as libcurl does for elfutils, so proxies and certificates work as the system has them.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write as _};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use crate::elf::BuildId;
use crate::text::printable;

/// elfutils' default for `DEBUGINFOD_TIMEOUT`, within which a server must have sent `LEAST_BYTES`.
const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const LEAST_BYTES: u64 = 100 << 10;
/// An empty file in the cache says that no server had the file. It is asked for again after this long.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
const HTTP_NOT_FOUND: &[u8] = b"404";
/// curl's status for a missing file behind a `file://` URL.
const CURLE_FILE_COULDNT_READ_FILE: i32 = 37;

#[derive(Clone, Copy)]
pub(super) enum Artifact<'a> {
    Executable,
    DebugInfo,
    /// By its absolute path in the debug info.
    Source(&'a str),
}

impl Artifact<'_> {
    fn url_path(self) -> String {
        match self {
            Self::Executable => "executable".into(),
            Self::DebugInfo => "debuginfo".into(),
            Self::Source(path) => path.bytes().fold("source".into(), |mut url, byte| {
                match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
                    true => url.push(byte.into()),
                    false => _ = write!(url, "%{byte:02X}"),
                }
                url
            }),
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Executable => "the code",
            Self::DebugInfo => "the debug info",
            Self::Source(_) => "the text",
        }
    }

    fn cache_name(self) -> String {
        match self {
            Self::Source(path) => format!("source{}", path.replace('#', "#_").replace('/', "##")),
            _ => self.url_path(),
        }
    }
}

struct Server {
    url: String,
    /// A server that has failed is not asked again.
    failure: OnceLock<String>,
}

pub(super) struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    timeout_seconds: u64,
}

impl Debuginfod {
    /// `None` unless the user has named a server.
    pub(super) fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        // Words such as `ima:enforcing` may stand between the URLs.
        let servers = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let servers: Vec<_> =
            servers.map(|url| Server { url: url.trim_end_matches('/').into(), failure: OnceLock::new() }).collect();
        let folder = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache = folder("DEBUGINFOD_CACHE_PATH").or_else(|| {
            let caches = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
            Some(caches?.join("debuginfod_client"))
        })?;
        let timeout = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
        let timeout_seconds = timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        (!servers.is_empty()).then_some(Self { servers, cache, timeout_seconds })
    }

    /// The file in the cache. `about` names what it belongs to, for the user.
    pub(super) fn fetch(&self, id: BuildId, artifact: Artifact, about: &Path) -> Option<PathBuf> {
        let path = self.cache.join(id.to_string()).join(artifact.cache_name());
        match fs::metadata(&path) {
            Ok(cached) if cached.len() > 0 => return Some(path),
            Ok(miss) if miss.modified().ok()?.elapsed().is_ok_and(|age| age < MISS_LIFETIME) => return None,
            _ => {}
        }
        for Server { url: server, failure } in self.servers.iter().filter(|server| server.failure.get().is_none()) {
            let url = format!("{server}/buildid/{id}/{}", artifact.url_path());
            let label = printable(format!("{} of {} from {server}", artifact.describe(), about.display()));
            match self.download(&url, &path, &label) {
                Ok(true) => return Some(path),
                Ok(false) => {}
                Err(error) => _ = failure.set(error.to_string()),
            }
        }
        if self.servers.iter().all(|server| server.failure.get().is_none()) {
            let _ = fs::File::create(&path);
        }
        None
    }

    /// Gives false if the server doesn't have the file.
    fn download(&self, url: &str, path: &Path, label: &str) -> io::Result<bool> {
        let folder = path.parent().unwrap_or(path);
        let partial = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
        let partial =
            partial.map_err(|error| io::Error::other(format!("can't write to {}: {error}", folder.display())))?;
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--fail", "--silent", "--show-error", "--location", "--globoff", "--path-as-is"]);
        curl.args(["--proto", "=http,https,file", "--proto-redir", "=http,https", "--write-out", "%{http_code}"]);
        if let Some(least_rate) = LEAST_BYTES.checked_div(self.timeout_seconds) {
            let (seconds, rate) = (self.timeout_seconds.to_string(), least_rate.max(1).to_string());
            curl.args(["--connect-timeout", &seconds, "--speed-time", &seconds, "--speed-limit", &rate]);
        }
        curl.arg("--output").arg(partial.path()).args(["--url", url]);
        let curl = curl.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut curl = curl.map_err(|error| io::Error::other(format!("can't run curl ({error}); install it")))?;
        show_progress(&mut curl, partial.as_file(), label)?;
        let outcome = curl.wait_with_output()?;
        if outcome.status.success() {
            let size = partial.persist(path)?.metadata()?.len();
            let _ = writeln!(io::stderr(), "fpwalk: fetched {label} ({} KiB)", size.div_ceil(1 << 10));
            Ok(true)
        } else if outcome.stdout == HTTP_NOT_FOUND || outcome.status.code() == Some(CURLE_FILE_COULDNT_READ_FILE) {
            Ok(false)
        } else {
            // After its message, curl may add a lecture on certificates.
            Err(io::Error::other(String::from_utf8_lossy(&outcome.stderr).lines().next().unwrap_or_default()))
        }
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        let describe = |Server { url, failure }: &Server| {
            Some(format!("the debuginfod server {url} failed: {}; check DEBUGINFOD_URLS, or unset it", failure.get()?))
        };
        self.servers.iter().filter_map(describe).collect()
    }
}

/// Keeps a line on the terminal up to date until `curl` has ended, and then clears it.
fn show_progress(curl: &mut std::process::Child, partial: &fs::File, label: &str) -> io::Result<()> {
    const INTERVAL: Duration = Duration::from_millis(50);
    const CLEAR_LINE: &str = "\r\x1b[K";
    if io::stderr().is_terminal() {
        while curl.try_wait()?.is_none() {
            let _ = write!(io::stderr(), "{CLEAR_LINE}fetching {label}: {} KiB", partial.metadata()?.len() >> 10);
            std::thread::sleep(INTERVAL);
        }
        let _ = write!(io::stderr(), "{CLEAR_LINE}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_path_stays_one_name_and_one_url() {
        let source = Artifact::Source("/src/../a b#?/c++.cc");
        assert_eq!(source.url_path(), "source/src/../a%20b%23%3F/c%2B%2B.cc");
        assert_eq!(source.cache_name(), "source##src##..##a b#_?##c++.cc");
    }
}
