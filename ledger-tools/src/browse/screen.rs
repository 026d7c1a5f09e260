//! The real terminal: taking it over, feeding the browser from it, and handing it back.

use std::io::{self, BufWriter, Stdout};
use std::time::{Duration, Instant};

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, raise};

use super::{Browser, Flow};

const BUSY_INTERVAL: Duration = Duration::from_millis(10);
const IDLE_INTERVAL: Duration = Duration::from_millis(100);
/// How long a frame is held back for a view's figures, or for more keys that are already typed.
const FRAME_WAIT: Duration = Duration::from_millis(8);

/// The terminal, taken over. It is handed back on a drop, on a panic in any thread, and on a
/// signal that ends the process.
pub struct Screen(Terminal<CrosstermBackend<BufWriter<Stdout>>>);

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    // A bracketed paste is text, and never a run of commands with a `y` among them.
    execute!(io::stdout(), EnterAlternateScreen, EnableMouseCapture, EnableBracketedPaste)
}

/// Where this fails, the terminal is gone.
fn hand_back() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let mut out = io::stdout();
        let _ = execute!(out, DisableBracketedPaste, DisableMouseCapture);
        let _ = execute!(out, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

impl Screen {
    /// Takes over the terminal on standard output.
    pub fn enter() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let _no_more_frames = io::stdout().lock();
            hand_back();
            report(panic);
            // Otherwise a panic in a job would leave the browser drawing over its message.
            std::process::exit(101);
        }));
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        std::thread::spawn(move || {
            for signal in &mut signals {
                let _no_more_frames = io::stdout().lock();
                hand_back();
                let _ = emulate_default_handler(signal);
            }
        });
        let out = BufWriter::with_capacity(1 << 16, io::stdout());
        let screen = Self(Terminal::new(CrosstermBackend::new(out))?);
        take_over()?;
        Ok(screen)
    }

    /// Runs `browser` until the user quits.
    pub fn run(&mut self, browser: &mut Browser) -> io::Result<()> {
        let mut is_stale = true;
        loop {
            let now = || chrono::Utc::now().into();
            let began = Instant::now();
            is_stale |= browser.tick(now());
            while is_stale && browser.is_waiting() && began.elapsed() < FRAME_WAIT {
                std::thread::sleep(FRAME_WAIT / 8);
                browser.tick(now());
            }
            if std::mem::take(&mut is_stale) {
                self.0.draw(|frame| browser.draw(frame))?;
            }
            let mut wait = if browser.is_busy() { BUSY_INTERVAL } else { IDLE_INTERVAL };
            let mut first_key = None;
            while first_key.is_none_or(|at: Instant| at.elapsed() < FRAME_WAIT)
                && event::poll(wait)?
            {
                (wait, first_key) = (Duration::ZERO, first_key.or(Some(Instant::now())));
                match browser.handle(&event::read()?) {
                    Flow::Ignored => continue,
                    Flow::Draw => {}
                    Flow::Repaint => self.repaint()?,
                    Flow::Suspend => {
                        hand_back();
                        raise(SIGTSTP)?;
                        take_over()?;
                        self.repaint()?;
                    }
                    Flow::Quit => return Ok(()),
                }
                is_stale = true;
            }
        }
    }

    fn repaint(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        hand_back();
    }
}
