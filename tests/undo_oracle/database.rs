//! A database with side files: SQLite in WAL mode or, without the program `sqlite3`, two text files.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use crate::picture::Picture;
use crate::shell::{Process, READY, output};
use crate::workshop::{Workshop, remove};

/// The folder of a project that holds it.
pub const FOLDER: &str = "data";
/// The made-up name in that folder under which a picture has its rows.
pub const ROWS: &str = "(rows)";

static HAS_SQLITE: LazyLock<bool> =
    LazyLock::new(|| which::which_in("sqlite3", Some("/usr/local/bin:/usr/bin:/bin"), "/").is_ok());

fn script(sql: &str, stand_in: &str) -> String {
    if *HAS_SQLITE { format!("sqlite3 data/app.db \"{sql}\"") } else { stand_in.to_owned() }
}

pub fn create() -> String {
    let sql =
        "pragma journal_mode = wal; create table t (line); insert into t values ('mark row.')";
    format!("mkdir data; {}", script(sql, "echo mark row. > data/app.db; : > data/app.db-wal"))
}

pub fn insert(mark: &str) -> String {
    script(&format!("insert into t values ('{mark}')"), &format!("echo {mark} >> data/app.db-wal"))
}

pub fn empty() -> String {
    script("delete from t", ": > data/app.db; : > data/app.db-wal")
}

pub fn read() -> String {
    script("select * from t", "cat <> data/app.db; cat <> data/app.db-wal")
}

/// The rows that a program would find if it opened the database in the picture.
pub fn rows(workshop: &Workshop, picture: &Picture, folder: &Path) -> String {
    let copy = workshop.desk.join(FOLDER);
    picture.write(folder, &copy);
    let _ = fs::remove_file(copy.join("app.db-shm"));
    let sql = "pragma synchronous = off; pragma integrity_check; select * from t";
    let mut reader = workshop.program("sh", &workshop.desk);
    reader.arg("-c").arg(script(sql, "cat data/app.db data/app.db-wal"));
    let rows = output(reader, "");
    remove(&copy);
    rows
}

/// A program of the person's that keeps the database open, as a development server does.
pub struct Server(pub Process);

impl Server {
    pub fn start(workshop: &Workshop, project: &Path) -> Self {
        if !*HAS_SQLITE {
            let mut shell = workshop.shell(project);
            shell.send("exec 3>> data/app.db-wal 4<> data/app.db");
            return Self(shell);
        }
        let mut sqlite = workshop.program("sqlite3", project);
        sqlite.arg("data/app.db");
        Self(Process::start(sqlite))
    }

    pub fn insert(&mut self, mark: &str) {
        let line = match *HAS_SQLITE {
            true => format!("insert into t values ('{mark}');\nselect '{READY}';"),
            false => format!("echo {mark} >&3"),
        };
        self.0.send(&line).expect("the person's server was stopped");
    }
}
