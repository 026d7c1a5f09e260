//! Seeded random file-system calls give the same results and the same tree confined as plain, and
//! undo restores the tree. `MYCLAW_SEEDS` sets how many seeds are tried.

use fastrand::Rng;

use crate::scene::{Scene, picture};
use crate::support::run_with_input;

const STEPS: usize = 400;
const START: &str = "mkdir -p a/b c; echo one > a/a; echo two > b; echo three > a/b/c; ln -s a/b d
                     ln -s gone c/a; chmod 750 c";

fn pick<'a>(random: &mut Rng, words: &'a str) -> &'a str {
    random.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

/// A path that cannot leave the tree, since neither it nor any link has `..` in it.
fn path(random: &mut Rng) -> String {
    let depth = [1, 1, 1, 2, 2, 3][random.usize(..6)];
    let parts: Vec<_> = (0..depth).map(|_| pick(random, "a a b b c c d e f")).collect();
    let path = parts.join("/");
    match random.u8(..40) {
        0 => "-".to_owned(),
        1 | 2 => path + "/",
        3 => path + "/.",
        4 => format!("./{}", path.replace('/', "//")),
        5 => format!("/proc/self/cwd/{path}"),
        6 => "x".repeat(300),
        _ => path,
    }
}

fn step(random: &mut Rng) -> String {
    let (one, other) = (path(random), path(random));
    match random.u8(..24) {
        0..6 => {
            let flags = "r w b wc wc wct wcx wca bt t wcn rn rd wd p pn Tb Tw c";
            format!("open {one} {}N {}", pick(random, flags), pick(random, "666 600 755"))
        }
        6..9 => format!("write text{}", random.u8(..)),
        9..12 => format!("{} {one}", pick(random, "mkdir mkdir mkdir rmdir unlink unlink flink")),
        12..16 => {
            let call = pick(random, "rename rename noreplace exchange link linkfollow symlink");
            format!("{call} {one} {other}")
        }
        16 => format!("chmod {one} {}", pick(random, "700 755 770 1755")),
        17 => format!("truncate {one} {}", pick(random, "0 2 9")),
        18 => format!("{} {one}", pick(random, "utime chown lchown setxattr removexattr")),
        19 => format!("umask {}", pick(random, "22 77 2")),
        20 => format!("from {one}"),
        21 | 22 => "here".to_owned(),
        _ => ["read", "fchmod 740", "fchown", "futime", "ftruncate 1", "reopen rN"]
            [random.usize(..6)]
        .to_owned(),
    }
}

#[test]
fn random_calls_do_the_same_confined_as_plain_and_are_undone() {
    let seeds = std::env::var("MYCLAW_SEEDS").map_or(12, |count| count.parse().unwrap());
    let mut scene = Scene::new();
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let steps: Vec<_> = (0..STEPS).map(|_| step(&mut random)).collect();
        let input = steps.join("\n") + "\n";
        let [plain, confined] = ["plain", "confined"].map(|name| {
            let folder = scene.sandbox.path(format!("~/{name}-{seed}"));
            scene.plain(&format!("mkdir {0}; cd {0}; {START}", folder.display()));
            folder
        });
        let before = picture(&confined);
        let mut command = scene.command(&["attempt", "steps"], "");
        let expected = run_with_input(command.current_dir(&plain), &input).success();

        let mut running =
            scene.start(scene.confined("attempt steps > $SHARED/results").current_dir(&confined));
        running.write(&input);
        scene.attend(running, "deny").assert("", &[]);
        let results = scene.sandbox.read(scene.sandbox.root.join("tmp/results")).unwrap();
        if let Some((expected, found)) = (expected != results).then_some((&expected, &results)) {
            let at = expected.lines().zip(found.lines()).position(|(one, other)| one != other);
            let at = at.unwrap();
            let (expected, found) = (expected.lines().nth(at), found.lines().nth(at));
            panic!("seed {seed}, step {at}: {:?} gave {found:?}, not {expected:?}", steps[at]);
        }
        assert_eq!(picture(&confined), picture(&plain), "seed {seed}");
        let undone = scene.undo();
        assert_eq!(undone["status"], "undone", "seed {seed}: {undone:#}");
        assert_eq!(picture(&confined), before, "seed {seed}");
    }
}
