//! The `myclaw` command.

fn main() -> std::process::ExitCode {
    myclaw::main()
}
