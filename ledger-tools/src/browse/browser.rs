//! The browser's state, and keeping it up with the ledger and the clock.

use myclaw::approval::{Boot, EffectClass, Millis, Moment, Seq, Timestamp};
use myclaw::home::Home;
use myclaw::platform;
use ratatui::layout::Rect;

use super::dialog::Dialog;
use super::input::Action;
use super::list::{Cursor, Item, View};
use super::model::{Change, Check, Derived, Feed, Job, Listing, Projection, Reply, SpareState};
use super::page::{Pane, Summaries};
use super::work::Work;
use crate::index::{Filter, Index, Row};
use crate::source::Source;
use crate::stats::{Report, ReportQuery};

const TOAST_TIME: Millis = Millis::seconds(6);

/// The point in the past that the views show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PastPoint {
    pub row: Row,
    pub seq: Seq,
    pub at: Moment,
}

/// What a projection is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Point {
    /// The index's own state, when it had this many rows.
    Now(Row),
    Past(Row),
}

/// Where the user was before they followed a link.
pub(super) struct Bookmark {
    pub view: View,
    pub cursors: [Cursor; View::ALL.len()],
    pub filter: Filter,
    pub is_raw: bool,
    pub is_zoomed: bool,
}

/// The whole application. Call [`tick`](Self::tick) often, hand it each event of the terminal with
/// [`handle`](Self::handle), and [`draw`](Self::draw) it when either asks for that.
pub struct Browser {
    pub(super) source: Source,
    pub(super) feed: Feed,
    pub(super) check: Check,
    pub(super) spare_state: SpareState,
    /// It uses no colours.
    pub is_plain: bool,
    /// The user's own home, whether or not its ledger is the one that is open.
    home: Option<Home>,
    /// The open ledger is that home's, so its deadlines run by the clock.
    pub(super) is_live: bool,
    boot: Option<Boot>,
    wall: Timestamp,

    pub(super) view: View,
    pub(super) listing: Listing,
    /// The lines of the view, unless it is the timeline.
    pub(super) items: Vec<Item>,
    pub(super) cursors: [Cursor; View::ALL.len()],
    pub(super) past: Option<PastPoint>,
    pub(super) trail: Vec<Bookmark>,
    projection: Derived<Point, Result<Projection, String>>,
    overview: Derived<ReportQuery, Report>,
    class_report: Derived<ReportQuery, Report>,
    pub(super) work: Work,

    /// The detail pane, with what it is about.
    pub(super) detail: Option<(Item, Pane)>,
    /// The detail pane fills the screen, and takes the keys that move.
    pub(super) is_zoomed: bool,
    pub(super) dialog: Option<Dialog>,
    pub(super) call: Option<Job<Reply>>,
    pub(super) toast: Option<(String, Timestamp)>,
    pub(super) summaries: Summaries,
    /// What a click on each part of the latest frame does.
    pub(super) targets: Vec<(Rect, Action)>,
    pub(super) detail_area: Rect,
    pub(super) list_height: usize,
    /// The percentages that the latest frame showed.
    progress: [Option<u8>; 3],
}

impl Browser {
    /// Opens a ledger by its tail. Only if it is the ledger of `home` can anything be changed.
    pub fn open(source: Source, home: Option<Home>) -> anyhow::Result<Self> {
        let path = match &source {
            Source::Home(home) => home.mirror(),
            _ => source.open()?.path().to_owned(),
        };
        let mut browser = Self {
            check: Check::new(source.clone()),
            source,
            feed: Feed::open(path)?,
            spare_state: SpareState::default(),
            is_plain: false,
            home,
            is_live: false,
            boot: myclaw::home::boot().ok(),
            wall: Timestamp::default(),
            view: View::Timeline,
            listing: Listing::default(),
            items: Vec::new(),
            cursors: Default::default(),
            past: None,
            trail: Vec::new(),
            projection: Derived::default(),
            overview: Derived::default(),
            class_report: Derived::default(),
            work: Work::default(),
            detail: None,
            is_zoomed: false,
            dialog: None,
            call: None,
            toast: None,
            summaries: Summaries::default(),
            targets: Vec::new(),
            detail_area: Rect::default(),
            list_height: 1,
            progress: [None; 3],
        };
        browser.is_live = browser.own_home().is_some();
        browser.rewrite_detail();
        Ok(browser)
    }

    /// Takes in the time, new records and finished work. Says whether there is anything to draw.
    pub fn tick(&mut self, wall: Timestamp) -> bool {
        let is_new_second = wall.0 / 1000 != self.wall.0 / 1000;
        self.wall = wall;
        let mut has_changed = self.feed.poll().map(|change| self.absorb(change)).is_some();
        has_changed |= self.check.poll()
            | self.projection.poll()
            | self.overview.poll()
            | self.class_report.poll()
            | self.work.poll()
            | self.listing.poll(&self.feed.index);
        if self.check.is_due(&self.feed.index, self.past.is_some()) {
            self.check.start(&self.feed.index, &self.spare_state);
        }
        if let Some(reply) = Job::finish(&mut self.call) {
            self.receive(reply);
            has_changed = true;
        }
        if has_changed {
            self.relist();
        }
        if has_changed
            || is_new_second && self.detail.as_ref().is_some_and(|(_, pane)| pane.page.ticks)
        {
            self.rewrite_detail();
        }
        self.start_work();
        let progress = [self.feed.percent(), self.check.percent(), self.projection.percent()];
        let has_progressed = std::mem::replace(&mut self.progress, progress) != progress;
        self.toast.take_if(|(_, since)| wall.since(*since) > TOAST_TIME);
        has_changed || is_new_second || has_progressed
    }

    /// Whether any work is under way, so that the next tick should come soon.
    pub fn is_busy(&self) -> bool {
        let jobs = [
            self.check.percent(),
            self.projection.percent(),
            self.overview.percent(),
            self.class_report.percent(),
            self.listing.percent(self.index()),
        ];
        self.feed.is_behind()
            || self.work.is_busy()
            || self.call.is_some()
            || jobs.iter().any(Option::is_some)
    }

    /// Whether the view has nothing to show until some work is done.
    pub(crate) fn is_waiting(&self) -> bool {
        match self.view {
            View::Timeline => self.len() == 0 && self.listing.percent(self.index()).is_some(),
            View::Batches => false,
            View::Tutor | View::Undo => self.projection().is_none(),
            View::Oversight => self.charted().is_none(),
            View::Work => self.sessions().is_none(),
        }
    }

    fn absorb(&mut self, change: Change) {
        let index = self.feed.index.clone();
        match change {
            Change::Grew(first) => return self.listing.grow(&index, first),
            Change::Loaded(tail) => {
                let timeline = &mut self.cursors[View::Timeline as usize];
                if let Some(Item::Record(row)) = &mut timeline.pinned {
                    *row = index.row_at(tail.offset(*row));
                }
            }
            Change::Opened { is_replacement } => {
                if is_replacement {
                    self.say(
                        "Another file took the ledger's place, as after a repair or redaction",
                    );
                }
                (self.cursors, self.past, self.is_zoomed) = Default::default();
                (self.projection, self.overview, self.class_report) = Default::default();
                (self.summaries, self.spare_state, self.detail) = Default::default();
                self.check = Check::new(self.source.clone());
                self.is_live = self.own_home().is_some();
            }
        }
        self.trail.clear();
        self.work = Work::default();
        self.listing = Listing::new(&index, self.listing.filter.clone(), self.listing.is_raw);
    }

    /// Asks for what the view needs and does not have.
    pub(super) fn start_work(&mut self) {
        self.start_reading_work();
        let index = self.feed.index.clone();
        match (self.view, self.point()) {
            _ if index.is_tail => {}
            (View::Timeline | View::Batches | View::Work, _) => {}
            (View::Tutor | View::Undo, point @ Point::Now(_)) => {
                let now = self.now();
                self.projection.want(point, move |_, _| Ok(Projection::of(&index.state, now)));
            }
            (View::Tutor | View::Undo, point @ Point::Past(row)) => {
                let (spare, offset) = (self.spare_state.clone(), index.offset(row));
                let Some(mirror) = index.mirror.clone() else { return };
                self.projection.want(point, move |_, progress| {
                    spare.travel(&mirror, offset, progress).map_err(|error| error.to_string())
                });
            }
            (View::Oversight, _) => {
                let (all, one) = (self.query(None), self.query(self.selected_class()));
                if one.class.is_some() {
                    let index = index.clone();
                    self.class_report.want(one, move |query, _| query.answer(&index));
                }
                self.overview.want(all, move |query, _| query.answer(&index));
            }
        }
    }

    fn point(&self) -> Point {
        self.past.map_or(Point::Now(self.index().len()), |past| Point::Past(past.row))
    }

    fn query(&self, class: Option<EffectClass>) -> ReportQuery {
        let selection = self.listing.filter.selection.clone();
        ReportQuery { selection, class, last: self.last_row(), grain: None }
    }

    /// The projection for the point that is shown. For now, one that is a moment old will do.
    pub(super) fn projection(&self) -> Option<&Result<Projection, String>> {
        let (known, projection) = self.projection.known()?;
        let is_recent = matches!((known, self.point()), (Point::Now(_), Point::Now(_)));
        (is_recent || *known == self.point()).then_some(projection)
    }

    /// How far the work is that the view waits for.
    pub(super) fn waiting_percent(&self) -> u8 {
        self.feed.percent().or(self.projection.percent()).unwrap_or(0)
    }

    fn answer<'a>(
        &self,
        derived: &'a Derived<ReportQuery, Report>,
        class: Option<EffectClass>,
    ) -> Option<&'a Report> {
        let ((known, report), wanted) = (derived.known()?, self.query(class));
        let last = if self.past.is_some() { wanted.last } else { known.last };
        (*known == ReportQuery { last, ..wanted }).then_some(report)
    }

    /// The figures of all classes.
    pub(super) fn overview(&self) -> Option<&Report> {
        self.answer(&self.overview, None)
    }

    /// The figures of the selected class, or of all.
    pub(super) fn charted(&self) -> Option<&Report> {
        match self.selected_class() {
            None => self.overview(),
            class => self.answer(&self.class_report, class),
        }
    }

    pub(super) fn selected_class(&self) -> Option<EffectClass> {
        if let Item::Class(class) = self.selected()? { class } else { None }
    }

    /// Makes the view's list anew, and finds the cursor's item in it.
    pub(super) fn relist(&mut self) {
        self.items = self.list();
        let cursor = &self.cursors[self.view as usize];
        let place = match (&cursor.pinned, self.view) {
            (None, _) => 0,
            (Some(Item::Record(row)), View::Timeline) => self.listing.place(self.index(), *row),
            (Some(item), _) if self.selected().is_some_and(|selected| selected.is(item)) => {
                cursor.place
            }
            (Some(item), _) => {
                self.items.iter().position(|other| other.is(item)).unwrap_or(cursor.place)
            }
        };
        let last = self.len().saturating_sub(1);
        self.cursor().shift(place.min(last));
    }

    fn list(&self) -> Vec<Item> {
        let (index, last) = (self.index(), self.last_row());
        let projection = self.projection().and_then(|projection| projection.as_ref().ok());
        match (self.view, projection) {
            _ if index.is_tail => Vec::new(),
            (View::Timeline, _) | (View::Tutor | View::Undo, None) => Vec::new(),
            (View::Batches, _) => {
                let opened = index.batches.iter().rev().filter(|(_, life)| life.opened <= last);
                let active = opened.clone().filter(|(_, life)| life.ended_by(last).is_none());
                let ended = opened.filter(|(_, life)| life.ended_by(last).is_some());
                active.chain(ended).map(|(batch_id, _)| Item::Batch(*batch_id)).collect()
            }
            (View::Tutor, Some(projection)) => {
                projection.counters.iter().cloned().map(Item::Counter).collect()
            }
            (View::Undo, Some(projection)) => {
                let targets = projection.targets.iter().cloned().map(Item::Target);
                let undos = index.undos.range(..=last).rev();
                targets.chain(undos.map(|(row, _)| Item::Record(*row))).collect()
            }
            (View::Work, _) => self.work_items(),
            (View::Oversight, _) => {
                let classes = self.overview().into_iter().flat_map(|report| &report.classes);
                let classes = classes.map(|row| Item::Class(Some(row.effect_class.clone())));
                [Item::Class(None)].into_iter().chain(classes).collect()
            }
        }
    }

    pub(super) fn index(&self) -> &Index {
        &self.feed.index
    }

    pub(super) fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursors[self.view as usize]
    }

    /// How many lines the view's list has.
    pub(super) fn len(&self) -> usize {
        if self.view == View::Timeline { self.listing.len(self.index()) } else { self.items.len() }
    }

    pub(super) fn item(&self, place: usize) -> Option<Item> {
        match self.view {
            View::Timeline => self.listing.row(self.index(), place).map(Item::Record),
            _ => self.items.get(place).cloned(),
        }
    }

    pub(super) fn selected(&self) -> Option<Item> {
        self.item(self.cursors[self.view as usize].place)
    }

    /// The last record that the views of state know of.
    pub(super) fn last_row(&self) -> Row {
        self.past.map_or(self.index().last(), |past| past.row)
    }

    /// The time at the ledger's end: the clock's for a live one, and a copy's last record's.
    pub(super) fn present(&self) -> Moment {
        let state = &self.index().state;
        match self.boot.filter(|_| self.is_live) {
            Some(boot) => {
                state.resume(self.wall, Boot { uptime: platform::uptime().into(), ..boot })
            }
            None => state.latest,
        }
    }

    /// The time that the views of state show.
    pub(super) fn now(&self) -> Moment {
        self.past.map_or_else(|| self.present(), |past| past.at)
    }

    /// The home whose daemon writes the open file, if that is the user's own.
    pub(super) fn own_home(&self) -> Option<&Home> {
        match &self.source {
            Source::Home(home) => Some(home),
            _ => self.home.as_ref().filter(|home| self.feed.is_at(&home.mirror())),
        }
    }

    /// Shows a message in the status bar for a while.
    pub(super) fn say(&mut self, message: impl Into<String>) {
        self.toast = Some((message.into(), self.wall));
    }
}
