//! The shims through which git reaches another repository.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Context;
use url::Position;

use super::{become_program, is_own_path, run_here};
use crate::confine::errand::answer::pump;
use crate::confine::errand::{ADDRESS, Errand, LOGIN_FIELD, Service, links};
use crate::policy::GitAddress;

/// The errand for a server, unless that is one of the sender's own.
fn connect(address: &GitAddress, service: Service, speaks_version_2: bool) -> Option<Errand> {
    let address = address.to_string();
    let is_own = Errand::IsOwnServer(address.clone()).is_answered_yes();
    (!is_own).then_some(Errand::Connect { address, service, speaks_version_2 })
}

/// `ssh [OPTIONS] [-p PORT] [USER@]HOST "SERVICE 'PATH'"`. The other options stay behind.
pub(super) fn ssh(args: &[&str]) -> anyhow::Result<ExitCode> {
    let errand = || {
        let [options @ .., login, command] = args else { return None };
        let words = shlex::split(command)?;
        let service = match &words[..] {
            [program, _] => Service::named(program, None)?,
            [program, _, operation] => Service::named(program, Some(operation))?,
            _ => return None,
        };
        let host = login.rsplit('@').next()?;
        let mut server = match host.contains(':') {
            true => format!("{}[{host}]", login.strip_suffix(host)?),
            false => (*login).to_owned(),
        };
        if let Some(pair) = options.windows(2).find(|pair| pair[0] == "-p") {
            server = format!("{server}:{}", pair[1]);
        }
        let version_2 = std::env::var("GIT_PROTOCOL").is_ok_and(|asked| asked == "version=2");
        connect(&GitAddress::ssh(&server, &words[1])?, service, version_2)
    };
    errand().map_or_else(|| run_here("ssh"), |errand| errand.run())
}

/// `git-remote-https REMOTE URL`. The real helper still speaks the protocol, but to the supervisor.
pub(super) fn web(name: &str, args: &[&str]) -> anyhow::Result<ExitCode> {
    let real = links::real_program(name);
    let (Some(remote), Some(GitAddress::Web(url))) =
        (args.first(), args.last().and_then(|address| GitAddress::parse(address)))
    else {
        return run_here(real);
    };
    if Errand::IsOwnServer(url.to_string()).is_answered_yes() {
        return run_here(real);
    }
    let mut helper = Command::new(real);
    let place = &url[Position::BeforeHost..];
    helper.arg(remote).arg(format!("http://{ADDRESS}/{}/{place}", url.scheme()));
    helper.env("no_proxy", "*").env("NO_PROXY", "*");
    let login = &url[Position::BeforeUsername..Position::AfterPassword];
    if !login.is_empty() {
        let field = format!("{LOGIN_FIELD}: {login}");
        helper.envs(links::with_settings([("http.extraHeader", field.into())]));
    }
    become_program(&mut helper)
}

/// `git-receive-pack FOLDER`.
pub(super) fn local_push(name: &str, args: &[&str]) -> anyhow::Result<ExitCode> {
    let folder = match args {
        [given] => [given.to_string(), format!("{given}.git")].map(PathBuf::from).into(),
        _ => Vec::new(),
    };
    let folder = folder.iter().find_map(|folder| folder.canonicalize().ok());
    let Some(folder) = folder.filter(|folder| !is_own_path(folder)) else {
        return become_program(Command::new(links::real_program("git")).arg(&name[4..]).args(args));
    };
    let address = GitAddress::Local(folder).to_string();
    Errand::Connect { address, service: Service::Push, speaks_version_2: false }.run()
}

/// `git-proxy HOST PORT`, for `git://`. Git's first packet names the service and the path.
pub(super) fn daemon(args: &[&str]) -> anyhow::Result<ExitCode> {
    let mut length = [0; 4];
    io::stdin().read_exact(&mut length)?;
    let size = usize::from_str_radix(str::from_utf8(&length)?, 16)?;
    let mut packet = vec![0; size.saturating_sub(length.len())];
    io::stdin().read_exact(&mut packet)?;
    let request = || {
        let mut fields = str::from_utf8(&packet).ok()?.split('\0');
        let (program, path) = fields.next()?.split_once(' ')?;
        let server = fields.next()?.strip_prefix("host=")?;
        let path = path.trim_start_matches('/').replace('%', "%25");
        let address = GitAddress::parse(&format!("git://{server}/{path}"))?;
        connect(&address, Service::named(program, None)?, fields.any(|field| field == "version=2"))
    };
    if let Some(errand) = request() {
        return errand.run();
    }
    let [host, port] = args else { anyhow::bail!("git gave no host and port") };
    let mut server = TcpStream::connect((*host, port.parse()?))
        .with_context(|| format!("cannot connect to {host}:{port}"))?;
    server.write_all(&[&length[..], &packet].concat())?;
    let mut sending = server.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        let _ = pump(io::stdin(), |bytes| sending.write_all(bytes));
        let _ = sending.shutdown(Shutdown::Write);
    })?;
    pump(server, |bytes| io::stdout().write_all(bytes).and(io::stdout().flush()))?;
    Ok(ExitCode::SUCCESS)
}
