//! Progress on standard error: a bar on a terminal, and an occasional line elsewhere.

use std::{
    fmt::Display,
    io::{self, Write},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

const BETWEEN_LINES: Duration = Duration::from_secs(15);

/// Writes a line to standard error. Unlike `eprintln!`, it goes on if nobody is listening.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// The progress of one job.
pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    /// Starts to show a job called `label`, with `done` of `total` steps behind it.
    pub fn new(label: &str, done: usize, total: usize) -> Self {
        let style =
            ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len}, {eta} left, {msg}")
                .expect("the template is well formed");
        let bar = ProgressBar::new(total as u64).with_style(style).with_prefix(label.to_owned());
        let bar = bar.with_position(done as u64);
        bar.reset_eta();
        Self { bar, last_line: Instant::now() }
    }

    /// Shows that `done` steps are behind, with `status`.
    pub fn show(&mut self, done: usize, status: String) {
        self.bar.set_position(done as u64);
        if self.bar.is_hidden() && self.last_line.elapsed() >= BETWEEN_LINES {
            self.last_line = Instant::now();
            let (label, done, total) = (self.bar.prefix(), self.bar.position(), self.bar.length());
            say(format!("{label} {done}/{}, {status}", total.unwrap_or(done)));
        }
        self.bar.set_message(status);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
