//! Running compilers, emulators and this package's examples.

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Runs a tool that must succeed, and returns its output. If it is missing, the test names its Debian package.
pub fn run(command: &mut Command, package: &str) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; install {package}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}, which needs {package}: {}\n{stdout}{stderr}", output.status);
    output.stdout
}

/// qemu-user for a machine, killed if it hangs.
pub fn qemu(machine: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["-s", "KILL", "60", &format!("qemu-{machine}-static")]);
    command
}

/// The path of an example. `cargo test` builds them all beside the binary.
pub fn example(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_fpwalk")).with_file_name("examples").join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --examples`", path.display());
    path
}
