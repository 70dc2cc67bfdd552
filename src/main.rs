fn main() -> std::process::ExitCode {
    acp_tower::main()
}
