//! The `priorwise` command again, because a test can only find binaries of its own package.

fn main() -> std::process::ExitCode {
    priorwise::cli::main()
}
