//! The browser on a screen in memory, in UTC.

use myclaw::approval::Timestamp;
use myclaw::home::Home;
use myclaw_ledger::Source;
use myclaw_ledger::{Browser, Flow};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::{Buffer, CellWidth};
use ratatui::crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};

use crate::support::eventually;

pub const ESC: &str = "\x1b";

pub struct Viewer {
    pub browser: Browser,
    terminal: Terminal<TestBackend>,
    /// What the clock shows. It stands still.
    pub clock: Timestamp,
}

impl Viewer {
    /// It has done no work yet. `home` is the user's own.
    pub fn new(source: Source, home: Option<&Home>) -> Self {
        static USE_UTC: std::sync::Once = std::sync::Once::new();
        // SAFETY: these tests read the environment only through `std::env`, which takes a lock.
        USE_UTC.call_once(|| unsafe { std::env::set_var("TZ", "UTC") });
        let browser = Browser::open(source, home.cloned()).unwrap();
        let terminal = Terminal::new(TestBackend::new(80, 24)).unwrap();
        Self { browser, terminal, clock: chrono::Utc::now().into() }
    }

    /// The mirror of `home` as an auditor has it, which no clock bears on.
    pub fn of_copy(home: &Home) -> Self {
        let mut viewer = Self::new(Source::File(home.mirror()), None);
        viewer.settle();
        viewer
    }

    /// The user's own ledger.
    pub fn of_home(home: &Home) -> Self {
        let mut viewer = Self::new(Source::Home(home.clone()), Some(home));
        viewer.settle();
        viewer
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.terminal.backend_mut().resize(columns, rows);
        self.draw();
        self
    }

    /// Waits until all work in the background is done.
    pub fn settle(&mut self) -> &mut Self {
        eventually("the browser's work", || {
            self.browser.tick(self.clock);
            (!self.browser.is_busy()).then_some(())
        });
        self.draw();
        self
    }

    /// Sends keys, each once the work for the one before it is done. Enter is `\r`.
    pub fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.press(key);
            self.settle();
        }
        self
    }

    /// Sends one key, and waits for nothing.
    pub fn press(&mut self, key: char) -> Flow {
        let (code, modifiers) = match key {
            '\r' => (KeyCode::Enter, KeyModifiers::NONE),
            '\t' => (KeyCode::Tab, KeyModifiers::NONE),
            '\x1b' => (KeyCode::Esc, KeyModifiers::NONE),
            '\x7f' => (KeyCode::Backspace, KeyModifiers::NONE),
            '↑' => (KeyCode::Up, KeyModifiers::NONE),
            '↓' => (KeyCode::Down, KeyModifiers::NONE),
            '←' => (KeyCode::Left, KeyModifiers::NONE),
            '→' => (KeyCode::Right, KeyModifiers::NONE),
            '\x01'..='\x1a' => (KeyCode::Char((key as u8 + 0x60).into()), KeyModifiers::CONTROL),
            _ => (KeyCode::Char(key), KeyModifiers::NONE),
        };
        self.browser.handle(&Event::Key(KeyEvent::new(code, modifiers)))
    }

    /// Searches for `text`, which arrives as one paste.
    pub fn search(&mut self, text: &str) -> &mut Self {
        self.keys("/").paste(text).keys("\r")
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.browser.handle(&Event::Paste(text.to_owned()));
        self.settle()
    }

    pub fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Self {
        let modifiers = KeyModifiers::NONE;
        self.browser.handle(&Event::Mouse(MouseEvent { kind, column, row, modifiers }));
        self.settle()
    }

    /// Clicks on the first place where `text` is.
    pub fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        let mut lines = screen.lines().enumerate();
        let found =
            lines.find_map(|(row, line)| Some((line.split_once(text)?.0.cell_width(), row)));
        let (column, row) = found.unwrap_or_else(|| panic!("no {text:?} in:\n{screen}"));
        self.mouse(MouseEventKind::Down(MouseButton::Left), column, row as u16)
    }

    pub fn draw(&mut self) -> Buffer {
        self.terminal.draw(|frame| self.browser.draw(frame)).unwrap().buffer.clone()
    }

    pub fn screen(&mut self) -> String {
        let buffer = self.draw();
        let mut text = String::new();
        for row in buffer.content.chunks(buffer.area.width.into()) {
            let mut cells = row.iter();
            while let Some(cell) = cells.next() {
                text += cell.symbol();
                cells.by_ref().take(cell.cell_width().saturating_sub(1).into()).for_each(drop);
            }
            text = text.trim_end_matches(' ').to_owned() + "\n";
        }
        text
    }

    /// The line under the cursor.
    pub fn selected(&mut self) -> String {
        let screen = self.screen();
        let line = screen.lines().find(|line| line.starts_with("│▸"));
        line.unwrap_or_else(|| panic!("nothing is selected in:\n{screen}")).to_owned()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        crate::support::assert_contains(self.screen(), text);
        self
    }

    #[track_caller]
    pub fn hides(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "did not expect {text:?} in:\n{screen}");
        self
    }

    #[track_caller]
    pub fn selects(&mut self, text: &str) -> &mut Self {
        crate::support::assert_contains(self.selected(), text);
        self
    }

    /// Waits for something that comes from outside.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        eventually(text, || self.settle().screen().contains(text).then_some(()));
        self
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the last frame:\n{}", self.terminal.backend());
        }
    }
}
