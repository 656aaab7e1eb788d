//! The `fpwalk` command.

fn main() -> std::process::ExitCode {
    fpwalk::cli::main()
}
