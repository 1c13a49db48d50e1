//! The `priorwise` command.

fn main() -> std::process::ExitCode {
    priorwise::cli::main()
}
