//! The supervisor's side of an errand: reading it, holding it as an effect, and handing it on.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{IpAddr, Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::answer::{Answer, close, fail_web};
use super::outside::{Order, Terms};
use super::{Errand, Format, Service};
use crate::approval::{Class, Reach};
use crate::confine::bounds::{Act, Bounds, Edit, READ_ONLY, Ruling};
use crate::confine::diff::Visible;
use crate::confine::effect::Effect;
use crate::confine::peers::listeners;
use crate::confine::refusal::{Refusal, WayOut};
use crate::confine::supervisor::{Handled, Shared, Supervisor};
use crate::git::Layout;
use crate::platform::lock;
use crate::policy::{GitAddress, GitUse};

/// Room for a signature with a chain of certificates.
const LINE_BYTES_MAX: u64 = 64 << 10;
const KEY_BYTES_MAX: usize = 8 << 10;

/// Serves one connection to [`ADDRESS`](super::ADDRESS).
pub(in crate::confine) fn serve(shared: &Shared, stream: TcpStream) {
    let end = |ended| Answer::on(&stream).map_or((), |answer| answer.end(ended));
    let errand = match read(&stream) {
        Ok(errand) => errand,
        Err(error) => {
            fail_web(&stream, &error);
            return close(&stream);
        }
    };
    let is_own = match &errand {
        Errand::Diff => return (shared.errands.diff_server)(stream, &Visible(shared)),
        Errand::IsOwnPath(path) => {
            resolved(path).is_ok_and(|path| shared.lock().bounds.can_change(&path))
        }
        Errand::IsOwnServer(address) => shared.lock().is_own_server(address),
        _ => {
            let is_web = matches!(errand, Errand::Web { .. });
            match hand_on(shared, errand, &stream) {
                Ok(()) => {}
                Err(error) if is_web => {
                    fail_web(&stream, &error);
                    close(&stream);
                }
                Err(error) => end(Err(error)),
            }
            return;
        }
    };
    end(Ok(u8::from(!is_own)));
}

/// Reads the first line, and nothing beyond it.
fn read(stream: &TcpStream) -> anyhow::Result<Errand> {
    let mut line = String::new();
    BufReader::with_capacity(1, stream.take(LINE_BYTES_MAX)).read_line(&mut line)?;
    let errand = serde_json::from_str(&line).ok().or_else(|| web_errand(&line));
    errand.context("a confined git can fetch and push only by smart HTTP")
}

/// The errand in a request line such as `POST /https/example.org/a.git/git-upload-pack HTTP/1.1`.
fn web_errand(line: &str) -> Option<Errand> {
    let (method, rest) = line.split_once(" /")?;
    let (scheme, rest) = rest.split(' ').next()?.split_once('/')?;
    let (place, program) = match method {
        "GET" => rest.split_once("/info/refs?service=")?,
        "POST" => rest.rsplit_once('/')?,
        _ => return None,
    };
    let (address, service) = (format!("{scheme}://{place}"), Service::named(program, None)?);
    Some(Errand::Web { address, service, is_first: method == "GET" })
}

/// Gives the connection to the runner, once what the errand does has been granted.
fn hand_on(shared: &Shared, mut errand: Errand, stream: &TcpStream) -> anyhow::Result<()> {
    if let Some((used, address)) = examine(shared, &mut errand)? {
        let effect = Effect::Git(used);
        let permitted =
            shared.decide(|supervisor| supervisor.permit_git(&effect, address.as_ref()));
        ensure!(permitted.is_ok(), "refused to {effect}");
    }
    let terms = shared.lock().bounds.terms(&shared.errands.state_dir);
    let sent = Order { errand, terms }.send(&lock(&shared.errands.orders), stream);
    sent.context("git can use the person's keys only while the command that started it runs")
}

/// What an errand uses the person's keys for, if anything, and where. Its paths are resolved, so
/// that the runner gets what the card shows.
fn examine(
    shared: &Shared,
    errand: &mut Errand,
) -> anyhow::Result<Option<(GitUse, Option<GitAddress>)>> {
    // The runner would run such a repository's hooks, and such a file could become a link.
    let persons = |path: &Path| {
        let (path, supervisor) = (resolved(path)?, shared.lock());
        ensure!(!supervisor.bounds.can_change(&path), "the command can change {}", path.display());
        path.into_os_string().into_string().ok().context("its path is not UTF-8")
    };
    match errand {
        Errand::Connect { address, service, .. } | Errand::Web { address, service, .. } => {
            let mut parsed = GitAddress::parse(address).context("this is no address of git's")?;
            if let GitAddress::Local(folder) = &mut parsed {
                *address = persons(folder)?;
                *folder = address.as_str().into();
                let is_store = shared.lock().bounds.policy.is_credential_store(folder);
                ensure!(!is_store, "{address} is in a credential store");
            }
            let used = if service.is_push() { GitUse::Push } else { GitUse::Fetch };
            Ok(Some((used(parsed.to_string()), Some(parsed))))
        }
        Errand::Sign { format, key } => {
            let is_odd = key.is_empty() || key.starts_with('-') || key.contains(char::is_control);
            ensure!(!is_odd && key.len() <= KEY_BYTES_MAX, "this is no name of a key");
            if *format == Format::Ssh && key.starts_with('/') {
                *key = persons(Path::new(key))?;
            }
            Ok(Some((GitUse::signing_with(key), None)))
        }
        // These take only public keys.
        _ => Ok(None),
    }
}

fn resolved(path: &Path) -> io::Result<PathBuf> {
    Ok(crate::policy::resolve(path, Path::new("/"), Path::new("/"))?.real)
}

impl Supervisor {
    fn permit_git(&mut self, effect: &Effect, address: Option<&GitAddress>) -> Handled<()> {
        // What the never list says of a host, a folder or `git push` holds here too.
        let act = match address {
            Some(GitAddress::Local(folder)) => Some(Act::Change(folder, Edit::Content)),
            _ => address.and_then(GitAddress::server).map(|(host, port)| Act::Connect(host, port)),
        };
        let program = match effect {
            Effect::Git(GitUse::Push(_)) => Some(Class::from("shell_run:git_push")),
            _ => None,
        };
        let is_never = act.is_some_and(|act| self.bounds.is_never(act))
            || self.bounds.policy.never(program.as_slice(), &[]).is_some();
        let (why, way_out) = match self.bounds.reach {
            Reach::ReadOnly => (READ_ONLY, WayOut::CardForCommand),
            _ if is_never => ("it is on the never list", WayOut::NeverList),
            _ => {
                if !self.bounds.was_shown_use(effect) {
                    self.hold(effect.clone(), "done as you, with your keys")?;
                }
                return self.require_grant(effect);
            }
        };
        Err(self.note(Refusal::of_effect(effect.clone(), why, way_out)))
    }

    fn is_own_server(&self, address: &str) -> bool {
        let servers = GitAddress::parse(address).and_then(|address| {
            let (host, port) = address.server()?;
            let ip: IpAddr = match host {
                "localhost" => Ipv4Addr::LOCALHOST.into(),
                _ => host.trim_matches(['[', ']']).parse().ok()?,
            };
            ip.is_loopback().then(|| listeners((ip, port).into()).ok())?
        });
        servers.is_some_and(|servers| {
            !servers.is_empty() && servers.iter().all(|one| self.peers.starter_of(one).is_some())
        })
    }
}

impl Bounds {
    /// Whether the command's own card named this use. Pushing to an address takes in looking at it,
    /// which Git LFS does first.
    fn was_shown_use(&self, effect: &Effect) -> bool {
        let as_push = match effect {
            Effect::Git(GitUse::Fetch(address)) => Some(GitUse::Push(address.clone()).class()),
            _ => None,
        };
        let class = Class { name: effect.class(), resolved: None };
        self.allowed.iter().any(|shown| *shown == class.name || Some(shown) == as_push.as_ref())
            && self.policy.never(&[class], &[]).is_none()
    }

    /// Whether the command can change a resolved path with no card.
    fn can_change(&self, path: &Path) -> bool {
        self.project.contains(path)
            || matches!(self.judge(Act::Change(path, Edit::Content)), Ruling::Free | Ruling::Save)
    }

    /// Whether a confined command may have put something at `path`, so that it must not run outside.
    pub(super) fn may_be_planted(&self, path: &Path) -> bool {
        let is_planted =
            |path: &Path| self.project.contains(path) || self.policy.may_be_anyones_scratch(path);
        !path.is_absolute()
            || is_planted(path)
            || resolved(path).is_ok_and(|real| is_planted(&real))
    }

    fn terms(&self, state_dir: &Path) -> Terms {
        // Settings are guarded in a project, but not where any command may write.
        let is_guarded = |layout: &Layout| !self.policy.may_be_anyones_scratch(layout.git_folder());
        let layout = self.project.trees.first().and_then(|root| Layout::of(root));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_persons = |folder: &PathBuf| {
            !self.may_be_planted(folder) && !self.can_change(&folder.join("git"))
        };
        Terms {
            git_folder: layout.filter(is_guarded).map(|layout| layout.own),
            path: std::env::split_paths(&path).filter(is_persons).collect(),
            project: self.project.trees.clone(),
            private: state_dir.to_owned(),
        }
    }
}
