//! The `priorwise` command.

// The system allocator hands large tensors back to the kernel, and pays for fresh pages each step.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    priorwise::cli::main()
}
