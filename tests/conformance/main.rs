//! One test for each rule of the contract, named as the rule.

#[path = "../support/mod.rs"]
mod support;

#[test]
fn the_command_names_its_version_on_a_terminal() {
    let sandbox = support::Sandbox::new();
    let mut terminal = sandbox.pty(&["--version"]);
    terminal.wait_for_prompt("");
    terminal.wait_for("myclaw 0.");
    assert_eq!(terminal.wait(), 0);
    assert!(terminal.is_restored());
    support::assert_contains(sandbox.run(&["--version"]).success(), "myclaw 0.");
}
