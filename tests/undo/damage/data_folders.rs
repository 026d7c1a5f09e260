//! A program's data that has been used since stays whole.

use serde_json::json;

use super::EARLIER;
use crate::scene::{Scene, TRACE, assert_result};

#[test]
fn a_programs_data_that_has_been_used_since_stays_whole() {
    for (data, list) in
        [(".vcs/store/log", ".vcs/heads"), ("src/db/a/1", "src/db/b/2"), ("x.dat", "x.dir")]
    {
        let mut scene = Scene::new();
        scene.sh(
            "git init -q; mkdir -p .vcs/store src/db/a src/db/b; echo old > src/a; git add src",
        );
        let work = format!("printf '\\0' >> {data}; echo entry >> {list}");
        scene.sh(&work);
        scene.confined(TRACE, &format!("{work}; echo new > src/a"));
        scene.sh(&format!("printf '\\0' >> {data}"));
        assert_result(&scene.undo_with_yes(json!({})), "partial", "only work together with");
        assert_eq!(scene.sh(&format!("cat {list} src/a")), "entry\nentry\nold\n");
    }
}

#[test]
fn a_programs_data_stays_whole_if_it_has_only_gained_files_since() {
    let (data, picture) = (r"printf '\1\2' >>", r"printf '\211PNG\r\n\32\n\0' >>");
    for (write, own, later, stays) in [
        (data, "store/packs/1", "store/index/2", true),
        (data, "x.db", "x.db.log", true),
        (data, "x.db", "y.db", false),
        (picture, "store/packs/1", "store/packs/2", false),
        ("echo >>", "store/packs/1", "store/packs/2", false),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -q; mkdir -p store/packs store/index");
        scene.confined(TRACE, &format!("{write} {own}; echo new > a"));
        scene.sh(&format!("{write} {later}"));
        let result = scene.undo_with_yes(json!({}));
        assert_eq!(result["status"], if stays { "partial" } else { "undone" }, "{later}: {result}");
        assert_eq!(
            (scene.sandbox.project.join(own).exists(), scene.sandbox.read("a")),
            (stays, None)
        );
    }
}

#[test]
fn what_an_undo_has_restored_is_no_sign_that_a_programs_data_was_used() {
    let mut scene = Scene::new();
    scene.sh(r"git init -q; mkdir store; printf '\1' > store/b");
    scene.confined(EARLIER, r"printf '\1' > store/a");
    scene.confined(TRACE, r"printf '\2' > store/b");
    for trace in [TRACE, EARLIER] {
        assert_result(&scene.undo_with_yes(json!({ "trace_id": trace })), "undone", "store/");
    }
}

#[test]
fn source_code_goes_back_from_a_folder_whose_data_stays() {
    let mut scene = Scene::new();
    scene.sandbox.write("src/a.py", "old\n");
    scene.confined(TRACE, r"echo new > src/a.py; printf '\1' > src/a.pkl");
    scene.sh(r"printf '\1' > src/mine.pkl");
    assert_result(&scene.undo_with_yes(json!({})), "partial", "only work together");
    assert_eq!(scene.sh("cat src/a.py; ls src"), "old\na.pkl\na.py\nmine.pkl\n");
}
