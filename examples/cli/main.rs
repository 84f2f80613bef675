//! The `conceptology` binary.

fn main() -> std::process::ExitCode {
    conceptology::cli::run_command()
}
