//! Running compilers, emulators and this package's examples.

use std::path::Path;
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

pub fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(root());
    command
}

/// An example, which `cargo test` has usually built already.
pub fn example(name: &str) -> Command {
    let mut command = cargo();
    command.args(["run", "--quiet", "--locked", "--example", name, "--"]);
    command
}
