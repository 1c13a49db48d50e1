//! The command line. It only reads and writes: whatever it does, the libraries do.

mod check;
mod fit;
mod list;
mod page;
mod predict;
mod rollout;
mod settings;
mod train;

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::ensure;
use clap::{Parser, Subcommand};
use priorwise_ops::DeviceName;
use priorwise_run::progress;

/// Learn a prior from many related tasks, then predict or act on a new one from little data.
#[derive(Parser)]
#[command(name = "priorwise", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Learn a prior from a table of many small tasks
    Fit(fit::Args),
    /// Predict a table's rows without a target from its rows with one
    Predict(predict::Args),
    /// Meta-train an agent, or resume a run
    Train(train::Args),
    /// Score a trained agent on fresh tasks, and draw its trials
    Rollout(rollout::Args),
    /// Test that an environment keeps the promises that algorithms rely on
    Check(check::Args),
    /// Show the environments, the algorithms, the pairs that suit, their settings and the devices
    List,
}

/// The options of every command that computes.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Computing", about = None, long_about = None)]
pub struct Common {
    /// The root of all random streams [default: 0]
    #[arg(long, global = true)]
    seed: Option<u64>,
    /// Where networks run: cpu, ndarray or wgpu
    #[arg(long, global = true, default_value_t)]
    pub device: DeviceName,
    /// CPU threads; results do not depend on them [default: one for each core]
    #[arg(long, global = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

impl Common {
    /// The seed given, or the default.
    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// Starts the threads, runs `command`, and reports a failure on standard error.
    /// The status is 2 for a wrong call and 1 for any other failure.
    pub fn run(&self, command: impl FnOnce() -> anyhow::Result<()> + Send) -> ExitCode {
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads.map_or(0, usize::from))
            .stack_size(16 << 20);
        // From outside the pool, every parallel step would put a thread to sleep and wake it again.
        let in_pool = |()| rayon::scope(|_| command());
        let Err(error) = threads.build_global().map_err(anyhow::Error::from).and_then(in_pool)
        else {
            return ExitCode::SUCCESS;
        };
        // A reader such as `head` may stop listening, which is no failure.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        progress::say(format!("error: {error:#}"));
        let wrong_call =
            error.is::<Usage>() || error.downcast_ref().is_some_and(crate::Error::is_wrong_call);
        ExitCode::from(if wrong_call { 2 } else { 1 })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// An error that [`Common::run`] reports as a wrong call.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// Refuses a path where no file can be written. Returns the file that is there already, if any.
fn check_destination(path: &Path) -> anyhow::Result<Option<PathBuf>> {
    let (shown, existing) = (path.display(), path.canonicalize().ok());
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    ensure!(folder.is_dir(), "cannot write {shown}: there is no folder {}", folder.display());
    let is_regular = existing.as_ref().is_none_or(|existing| existing.is_file());
    ensure!(is_regular, "cannot write {shown}: it is not a regular file");
    Ok(existing)
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    common.run(|| match &command {
        Command::Fit(args) => fit::run(args, &common),
        Command::Predict(args) => predict::run(args, &common),
        Command::Train(args) => train::run(args, &common),
        Command::Rollout(args) => rollout::run(args, &common),
        Command::Check(args) => check::run(args, &common),
        Command::List => list::run(),
    })
}
