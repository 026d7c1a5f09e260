//! No text makes the policy panic, overflow its stack or work without end.

use myclaw::policy::{Verdict, patch};

use crate::world::{World, grade};

#[test]
fn text_past_a_bound_is_not_understood() {
    let world = World::new();
    let nested =
        |open: &str, close: &str, depth| format!("{}ls{}", open.repeat(depth), close.repeat(depth));
    for command in [
        nested("( ", " )", 30_000),
        nested("(", "", 30_000),
        nested("echo $(", ")", 30_000),
        nested("echo \"$(", "", 30_000),
        nested("$((", "))", 30_000),
        nested("${x:-", "}", 30_000),
        nested("{ ", "; }", 3000),
        nested("if ", "; then :; fi", 2000),
        nested("case a in a) ", " ;; esac", 30),
        nested("case a in a) ", "", 30),
        format!("[[ {} a ]]", "! ".repeat(10_000)),
        format!("[[ {} a ]]", "a && ".repeat(9000)),
        format!("[[ a =~ {} ]]", "( ".repeat(30)),
        nested("nice ", "", 10_000),
        nested("eval ", "", 10_000),
        nested("for a in {1..999}; do ", "; done", 6),
        nested("for a in $x {1..999}; do ", "; done", 6),
        format!("touch {}", "{a,b}".repeat(16)),
        format!("a=ab; {} touch $a", "a=$a$a; ".repeat(64)),
        format!("find {}", "\\( ".repeat(5000)),
        "touch {1..999} a{1..999}".to_owned(),
        format!("make {}", "a ".repeat(9000)),
        "npm ci; ".repeat(3000),
        "ls; ".repeat(30_000),
        "a".repeat(2 << 20),
        format!("echo {}", "{1..999} ".repeat(15_000)),
        format!("cat {}", format!("{} ", ".a/".repeat(1000)).repeat(200)),
    ] {
        let found = grade(&world.command(&command));
        assert!(matches!(found, "unknown" | "grave"), "{found}: {command:.60}");
    }
}

#[test]
fn the_deepest_text_within_the_bounds_fits_a_small_stack() {
    let deepest = format!("{}rm a{}", "if :; then ".repeat(32), "; fi".repeat(32));
    let command = format!("{}bash -c '{deepest}'{}", "{ ".repeat(21), "; }".repeat(21));
    let assess = move || World::new().command(&command).verdict;
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(assess).unwrap();
    assert_eq!(thread.join().unwrap(), Verdict::Ask);
}

#[test]
fn a_large_here_document_is_within_the_bounds() {
    let world = World::new();
    let body = "let text = \"it's (a line)\";\n".repeat(30_000);
    for delimiter in ["'END'", "END"] {
        world.expect(&[(&format!("cat > a <<{delimiter}\n{body}END"), "batch fs_write:P/*")]);
    }
}

#[rustfmt::skip]
const BITS: &[&str] = &[
    " ", " ", " ", " ", " ", " ", "\n", ";", "&", "|", "(", ")", "{", "}", "[", "]", "[[ ", " ]]", "<", ">", "<<",
    "'", "\"", "`", "\\", "$", "$(", "${", "$((", "))", "#", "*", "?", "~", "=", ",", "..", "/", "-", "--", "+",
    "é", "\u{10ffff}", "\t", "\r", "0", "99999999999999999999", "a", "E", "%", ":", "@", "{}", "''", "-i", "-I",
    "-e", "-c", "-m", "-r", "-exec", "-name", "s,", "src", "if ", "then ", "fi", "for a in ", "do ", "done",
    "case ", "esac", "*** Begin Patch\n", "*** Update File: ", "*** Move to: ", "*** End Patch", "@@ -1 +1\n",
];

#[rustfmt::skip]
const STARTS: &[&str] = &[
    "", "", "echo ", "cd ", "cp ", "mv ", "ln -s ", "sed ", "awk ", "find ", "xargs ", "env ", "grep -r ", "rg ",
    "curl ", "git ", "git apply <<< ", "sh -c ", "python ", "npx ", "yarn ", "make ", "export ", "printf ", "sudo ",
];

#[test]
fn no_text_makes_it_panic() {
    let world = World::new();
    for seed in 0..6000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = STARTS[random.usize(..STARTS.len())].to_owned();
        text.extend((0..random.usize(..12)).map(|_| BITS[random.usize(..BITS.len())]));
        // The walk stays in the folders that the test made.
        let text = text.replace("..", ".x").replace('/', "a/");
        let judgement = world.command(&text);
        assert_eq!(judgement.classes.is_empty(), judgement.verdict == Verdict::Pass, "{text:?}");
        assert!(patch::changes(&text).iter().flatten().all(|change| text.contains(change.path)));
    }
}
