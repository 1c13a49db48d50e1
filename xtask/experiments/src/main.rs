//! The experiments and benchmarks, which `cargo xtask` builds and launches.

mod bench;
mod docs;
mod reproduce;

use std::{env, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use priorwise::cli::Common;

// The system allocator hands large tensors back to the kernel, and pays for fresh pages each step.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Train from scratch and print our figures beside the published ones
    Reproduce(reproduce::Args),
    /// Time a training step
    Bench(bench::Args),
    /// Write the tables in docs/ from docs/results
    Docs(docs::Args),
}

/// The workspace's folder, which the launcher names.
fn root() -> PathBuf {
    env::var_os("PRIORWISE_ROOT").map_or_else(|| ".".into(), PathBuf::from)
}

fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    common.run(|| match &command {
        Command::Reproduce(args) => reproduce::run(args, &common),
        Command::Bench(args) => bench::run(args, &common),
        Command::Docs(args) => docs::run(args),
    })
}
