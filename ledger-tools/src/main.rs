//! The `myclaw-ledger` program.

fn main() -> std::process::ExitCode {
    myclaw_ledger::main()
}
