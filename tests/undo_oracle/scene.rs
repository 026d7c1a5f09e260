//! One seed's project, and the record of all that happens to it.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::history::{ActionId, History};
use crate::layout::{Layout, Places};
use crate::picture::{Node, Picture};
use crate::shell::Process;
use crate::tally::Tally;
use crate::turns::Script;
use crate::work::{self, Draw};
use crate::workshop::{Card, Workshop};
use crate::{database, git};

/// What a seed is played with.
pub struct Stage<'a> {
    pub workshop: &'a Workshop<'a>,
    pub layout: &'a Layout,
    pub places: &'a Places,
    pub git: &'a mut git::Reader,
    pub tally: &'a mut Tally,
    /// Every step is printed.
    pub is_traced: bool,
}

pub struct Scene<'a> {
    pub stage: Stage<'a>,
    pub rng: Rng,
    pub history: History,
    /// The trace of each turn that got a card, by the turn's number.
    pub traces: Vec<Option<String>>,
    /// The commands that have not ended.
    pub running: Vec<Script>,
    /// The actions that have had an undo, and no redo since.
    pub attempted: Vec<ActionId>,
    /// The person's program that has the database open.
    pub server: Option<database::Server>,
    pub is_database_shared: bool,
    has_database: bool,
    shell: Option<Process>,
    marks: usize,
}

impl<'a> Scene<'a> {
    pub fn new(stage: Stage<'a>, mut rng: Rng) -> Self {
        let has_database = rng.u8(..8) == 0;
        let mut scene = Self {
            is_database_shared: has_database && rng.bool(),
            stage,
            rng,
            history: History::new(Picture::default()),
            traces: Vec::new(),
            running: Vec::new(),
            attempted: Vec::new(),
            server: None,
            has_database,
            shell: None,
            marks: 0,
        };
        scene.say(format_args!("{} in {:?}", scene.stage.layout.name, scene.project()));
        if has_database {
            scene.run_as_person(&database::create());
        }
        if scene.is_database_shared {
            scene.count("an open database");
            scene.server = Some(database::Server::start(scene.stage.workshop, scene.project()));
            scene.insert_row();
        }
        scene.history = History::new(scene.picture());
        scene
    }

    pub fn project(&self) -> &'a Path {
        &self.stage.places.project
    }

    pub fn say(&self, text: std::fmt::Arguments) {
        if self.stage.is_traced && !text.to_string().trim().is_empty() {
            println!("{}", text.to_string().trim_end());
        }
    }

    pub fn count(&mut self, what: &str) {
        self.stage.tally.count("drawn", what);
    }

    /// Whether something happens that does so once in `times`.
    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub fn draw(&mut self) -> Draw<'_> {
        let mark = self.next_mark();
        let changed = self.history.steps.iter().flat_map(|step| &step.changed);
        Draw {
            rng: &mut self.rng,
            picture: &self.history.now,
            places: self.stage.places,
            work_trees: self.stage.layout.work_trees,
            has_database: self.has_database,
            changed: changed.map(PathBuf::as_path).collect(),
            mark,
        }
    }

    fn next_mark(&mut self) -> String {
        self.marks += 1;
        format!("mark {}.", self.marks)
    }

    /// Copies the whole home and the folder in `/tmp`.
    fn picture(&mut self) -> Picture {
        let workshop = self.stage.workshop;
        let mut picture = Picture::take(&[&workshop.home, &workshop.tmp]);
        self.stage.git.add_meanings(workshop, &mut picture);
        if self.has_database {
            let (folder, earlier) = (self.project().join(database::FOLDER), &self.history.now);
            let rows = folder.join(database::ROWS);
            let files = earlier.below(&folder).filter(|(name, _)| !name.ends_with(database::ROWS));
            let text = match earlier.get(&rows) {
                Some(Node::Meaning(text)) if files.eq(picture.below(&folder)) => text.to_string(),
                _ => database::rows(workshop, &picture, &folder),
            };
            picture.add_meaning(rows, &text);
        }
        picture
    }

    /// Notes all that has changed as the work of this action, or else of the person.
    /// Gives whether there was any change.
    pub fn record(&mut self, action: Option<ActionId>) -> bool {
        for card in self.stage.workshop.take_cards() {
            let Card { request_id, trace_id, class } = card;
            self.say(format_args!("    card {request_id:.8} of turn {trace_id:.8}: {class}"));
            let Some(action) = action.map(|id| &mut self.history.actions[id.0]) else { continue };
            // Later cards are for held effects, and those of a server belong to its own trace.
            if let (None, Some(turn)) = (&action.request_id, action.turn) {
                action.request_id = Some(request_id);
                self.traces[turn] = Some(trace_id);
            }
        }
        let (picture, project) = (self.picture(), self.project());
        let step = self.history.record(action, picture);
        for path in step.changed.iter().filter(|_| self.stage.is_traced) {
            let sign = match (step.before.get(path), step.after.get(path)) {
                (None, _) => '+',
                (_, None) => '-',
                _ => '~',
            };
            println!("        {sign} {:?}", path.strip_prefix(project).unwrap_or(path));
        }
        !step.changed.is_empty()
    }

    /// The person does one thing.
    pub fn person_works(&mut self) {
        let kind = if self.server.is_some() && self.rng.bool() {
            self.insert_row();
            "the person adds a row"
        } else {
            let (kind, line) = self.draw().work(work::PERSON);
            self.run_as_person(&line);
            kind
        };
        if self.record(None) {
            self.count(kind);
        }
    }

    fn insert_row(&mut self) {
        let mark = self.next_mark();
        self.say(format_args!("the person's server adds the row {mark}"));
        self.server.as_mut().unwrap().insert(&mark);
    }

    fn run_as_person(&mut self, line: &str) {
        self.say(format_args!("the person: {line}"));
        let (workshop, project) = (self.stage.workshop, self.project());
        let shell = self.shell.get_or_insert_with(|| workshop.shell(project));
        let printed = shell.send(line).expect("the person's shell was stopped");
        self.say(format_args!("    {printed}"));
    }
}
