//! The `myclaw` command.

fn main() -> std::process::ExitCode {
    myclaw::cli::main()
}
