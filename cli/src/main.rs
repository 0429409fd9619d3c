//! The `sardonyx` command.

fn main() -> std::process::ExitCode {
    sardonyx_cli::main(std::env::args_os()).into()
}
