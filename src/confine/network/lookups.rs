//! Looking up hosts' names.
//!
//! The command's `/etc/resolv.conf` names the supervisor, which answers each name with an address
//! that only stands in for it. A connection to that address is judged under the name. The real
//! look-up comes after the grant, so a name cannot carry anything out before.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

use super::SUPERVISOR;
use super::address::is_local;
use crate::confine::effect::Effect;
use crate::confine::refusal::{Refusal, WayOut};
use crate::confine::scratch::replace_link;
use crate::confine::supervisor::{Handled, Shared, Stop, Supervisor, spawn};
use crate::policy::Scratch;

pub(super) const NAME_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(SUPERVISOR), 53);

/// Stand-ins come from 198.18.0.0/15, which RFC 2544 keeps off the internet.
const FIRST_STAND_IN: u32 = Ipv4Addr::new(198, 18, 0, 0).to_bits();
const STAND_INS: u32 = 1 << 17;
const NAMES_MAX: usize = STAND_INS as usize / 2;
/// How long an answer is kept, by the command and by the supervisor.
const LIFETIME: Duration = Duration::from_secs(30);
/// A name that was not found is looked up again sooner.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);

/// What a real look-up gave.
#[derive(Clone)]
enum Found {
    Remote(Vec<IpAddr>),
    /// The name has only addresses such as this one, which a grant for the name does not cover.
    Local(IpAddr),
    Nothing(String),
}

#[derive(Default)]
pub(in crate::confine) struct Lookups {
    names: HashMap<IpAddr, String>,
    /// Each with the time until which it holds. While it is under way, there is `None`.
    found: HashMap<String, Option<(Found, Instant)>>,
    /// Where answers over UDP come from.
    responder: Option<UdpSocket>,
    /// Has a link for each stand-in of the sender's, whose text is its name.
    remembered: Option<PathBuf>,
}

impl Lookups {
    pub(in crate::confine) fn new(scratch: Option<&Scratch>) -> Self {
        Self { remembered: scratch.map(|scratch| scratch.records.clone()), ..Self::default() }
    }

    /// The name that `ip` stands in for, in this command or an earlier one.
    pub(super) fn name_of(&self, ip: IpAddr) -> Option<String> {
        let earlier = || self.link_for(ip)?.read_link().ok()?.into_os_string().into_string().ok();
        self.names.get(&ip).cloned().or_else(earlier)
    }

    fn link_for(&self, ip: IpAddr) -> Option<PathBuf> {
        let IpAddr::V4(ip) = ip else { return None };
        let is_stand_in = ip.to_bits().wrapping_sub(FIRST_STAND_IN) < STAND_INS;
        Some(self.remembered.as_ref().filter(|_| is_stand_in)?.join(ip.to_string()))
    }

    /// Whether a call that is held on `effect` waits for a real look-up.
    pub(in crate::confine) fn is_under_way(&self, effect: &Effect) -> bool {
        matches!(effect, Effect::Connect(name) if matches!(self.found.get(name), Some(None)))
    }

    pub(super) fn responder(&mut self) -> io::Result<&UdpSocket> {
        match &mut self.responder {
            Some(responder) => Ok(responder),
            none => Ok(none.insert(UdpSocket::bind((SUPERVISOR, 0))?)),
        }
    }

    pub(super) fn is_responder(&self, address: SocketAddr) -> bool {
        self.responder.as_ref().is_some_and(|socket| socket.local_addr().ok() == Some(address))
    }

    fn stand_in_for(&mut self, name: &str) -> Option<Ipv4Addr> {
        let start = crc32fast::hash(name.as_bytes());
        let at = |step| Ipv4Addr::from_bits(FIRST_STAND_IN + start.wrapping_add(step) % STAND_INS);
        let is_usable = |ip: &Ipv4Addr| match self.names.get(&(*ip).into()) {
            Some(taken_by) => taken_by == name,
            None => true,
        };
        let ip = (0..STAND_INS).map(at).find(is_usable)?;
        let is_new =
            self.names.len() < NAMES_MAX && self.names.insert(ip.into(), name.to_owned()).is_none();
        if let Some(link) = self.link_for(ip.into()).filter(|_| is_new) {
            // Without the link, a later command's card shows the address.
            let _ = replace_link(name, &link);
        }
        self.names.contains_key(&ip.into()).then_some(ip)
    }
}

/// What the command reads in place of the file at `path`, if that steers look-ups.
pub(in crate::confine) fn substitute_for(path: &OsStr) -> Option<io::Result<OwnedFd>> {
    let text = match path.as_encoded_bytes() {
        b"/etc/resolv.conf" => format!("nameserver {SUPERVISOR}\nsearch .\noptions ndots:0\n"),
        b"/etc/hosts" => without_other_hosts(&String::from_utf8_lossy(&std::fs::read(path).ok()?))?,
        _ => return None,
    };
    let make = || {
        let mut file = File::from(memfd_create("myclaw", MemfdFlags::CLOEXEC)?);
        write!(file, "# myclaw answers the look-ups of this confined command.\n{text}")?;
        file.rewind()?;
        Ok(file.into())
    };
    Some(make())
}

/// The text of a hosts file without its other machines, if it has any. Those are then looked up,
/// and so asked about by name.
fn without_other_hosts(text: &str) -> Option<String> {
    let is_other = |line: &&str| match line.split_whitespace().next().map(str::parse) {
        Some(Ok(IpAddr::V4(ip))) => !ip.is_loopback() && !ip.is_unspecified(),
        // From fe00 on are the link's addresses and multicast, which distributions list.
        Some(Ok(IpAddr::V6(ip))) => (1..0xfe00).contains(&ip.segments()[0]),
        _ => false,
    };
    let kept = text.lines().filter(|line| !is_other(line)).flat_map(|line| [line, "\n"]);
    text.lines().any(|line| is_other(&line)).then(|| kept.collect())
}

/// Whether `name` means this machine, whose servers a command has on loopback.
pub(super) fn is_own_name(name: &str) -> bool {
    name.rsplit('.').next() == Some("localhost")
        || rustix::system::uname().nodename().to_bytes().eq_ignore_ascii_case(name.as_bytes())
}

/// Answers look-ups that come over TCP.
pub(super) fn serve(shared: &Shared, mut client: TcpStream) {
    let mut answer_one = || {
        let mut length = [0; 2];
        client.read_exact(&mut length).ok()?;
        let mut query = vec![0; u16::from_be_bytes(length).into()];
        client.read_exact(&mut query).ok()?;
        let answer = shared.lock().answer_lookup(&query)?;
        client.write_all(&[&(answer.len() as u16).to_be_bytes()[..], &answer].concat()).ok()
    };
    while answer_one().is_some() {}
}

impl Supervisor {
    /// The answer to a DNS message, unless that cannot be read.
    pub(super) fn answer_lookup(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let question = query.questions.first()?;
        let mut answer = Packet::new_reply(query.id());
        answer.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        answer.questions.push(question.clone());
        let name = question.qname.to_string().to_ascii_lowercase();
        match self.address_for(&name, question.qtype) {
            Ok(ip) => answer.answers.extend(ip.map(|ip| {
                let seconds = LIFETIME.as_secs() as u32;
                ResourceRecord::new(question.qname.clone(), CLASS::IN, seconds, RData::A(ip.into()))
            })),
            Err(code) => *answer.rcode_mut() = code,
        }
        answer.build_bytes_vec_compressed().ok()
    }

    fn address_for(&mut self, name: &str, kind: QTYPE) -> Result<Option<Ipv4Addr>, RCODE> {
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        if !is_plain || matches!(name.rsplit('.').next(), Some("" | "invalid" | "arpa")) {
            return Err(RCODE::NameError);
        }
        match kind {
            QTYPE::TYPE(TYPE::A) if is_own_name(name) => Ok(Some(Ipv4Addr::LOCALHOST)),
            QTYPE::TYPE(TYPE::A) => {
                self.lookups.stand_in_for(name).map(Some).ok_or(RCODE::ServerFailure)
            }
            QTYPE::TYPE(TYPE::AAAA | TYPE::CNAME | TYPE::HTTPS | TYPE::SVCB) => Ok(None),
            _ => {
                let why = "a confined command can look up only a host's address";
                self.note(Refusal::of_action(
                    format!("look up other records of {name}"),
                    why,
                    WayOut::Unconfined,
                ));
                Err(RCODE::Refused)
            }
        }
    }

    /// The real addresses of a server that has been granted under its name, the likeliest first.
    pub(super) fn look_up(&mut self, name: &str, port: u16) -> Handled<Vec<SocketAddr>> {
        let under_way = Stop::Held(Effect::Connect(name.to_owned()));
        let found = match self.lookups.found.get(name) {
            Some(Some((found, until))) if Instant::now() < *until => found.clone(),
            Some(None) => return Err(under_way),
            _ => {
                let (shared, own_name) = (self.shared(), name.to_owned());
                spawn(move || look_up_for(&shared, own_name)).map_err(|_| Errno::AGAIN)?;
                self.lookups.found.insert(name.to_owned(), None);
                return Err(under_way);
            }
        };
        match found {
            Found::Remote(ips) => Ok(ips.into_iter().map(|ip| (ip, port).into()).collect()),
            Found::Local(ip) => {
                self.permit_address((ip, port).into())?;
                Ok(vec![(ip, port).into()])
            }
            Found::Nothing(cause) => {
                let advice = "That is not confinement's doing: check the name and the network.";
                let (effect, advice) =
                    (Effect::Connect(format!("{name}:{port}")), advice.to_owned());
                self.note(Refusal::of_effect(effect, cause, WayOut::Advice(advice)));
                Err(Errno::HOSTUNREACH.into())
            }
        }
    }
}

/// Makes a real look-up, and lets the calls go on that wait for it.
fn look_up_for(shared: &std::sync::Arc<Shared>, name: String) {
    let (found, lifetime) = match (&*name, 0).to_socket_addrs() {
        Ok(addresses) => (sort_out(addresses.map(|to| to.ip().to_canonical()).collect()), LIFETIME),
        Err(cause) => (Found::Nothing(cause.to_string()), FAILURE_LIFETIME),
    };
    let mut supervisor = shared.lock();
    supervisor.lookups.found.insert(name.clone(), Some((found, Instant::now() + lifetime)));
    shared.resume(supervisor, &Effect::Connect(name));
}

fn sort_out(mut ips: Vec<IpAddr>) -> Found {
    // Connecting a UDP socket sends nothing.
    let has_route = |ip: IpAddr| {
        let any = if ip.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
        UdpSocket::bind(any).and_then(|socket| socket.connect((ip, 9))).is_ok()
    };
    // The command's socket is one for IPv4, since its stand-in is.
    ips.sort_by_cached_key(|ip| (!has_route(*ip), ip.is_ipv6()));
    let (local, remote): (Vec<_>, Vec<_>) = ips.into_iter().partition(|ip| is_local(*ip));
    match local.first() {
        _ if !remote.is_empty() => Found::Remote(remote),
        Some(ip) => Found::Local(*ip),
        None => Found::Nothing("it has no address".to_owned()),
    }
}
