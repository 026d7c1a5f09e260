//! The logins that installers keep in their settings and variables, each with the server that it
//! is for. A login that is not found here is not sent, so a gap costs an install and leaks nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use crate::policy::Registry;
use crate::text::split_setting;

/// Settings are small.
const FILE_BYTES_MAX: u64 = 1 << 20;

/// What proves the person to a registry.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Proof {
    Password {
        user: String,
        password: String,
    },
    Bearer(String),
    /// The whole value of the header, as cargo has it.
    Bare(String),
}

impl Proof {
    fn password(user: &str, password: &str) -> Self {
        Self::Password { user: user.to_owned(), password: password.to_owned() }
    }

    /// From `USER:PASSWORD`, or a token that stands for the user.
    fn pair(text: &str) -> Self {
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        Self::password(user, password)
    }

    /// The value of `Authorization`.
    pub(super) fn header(&self) -> String {
        match self {
            Self::Password { user, password } => {
                format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
            }
            Self::Bearer(token) => format!("Bearer {token}"),
            Self::Bare(value) => value.clone(),
        }
    }

    /// The forms in which a server may repeat it.
    pub(super) fn spellings(&self) -> Vec<String> {
        let sent = self.header().rsplit(' ').next().unwrap_or_default().to_owned();
        let secret = match self {
            Self::Password { user, password } if password.is_empty() => user,
            Self::Password { password, .. } => password,
            Self::Bearer(_) | Self::Bare(_) => &sent,
        };
        vec![STANDARD.encode(secret), secret.clone(), sent]
    }
}

/// A proof, and where it may be sent.
#[derive(Clone)]
pub(super) struct Login {
    /// The registry's address. Only `http` lets the proof travel with no TLS.
    pub address: Url,
    pub proof: Proof,
    /// Whether settings that no agent can change call its server a registry.
    pub is_persons_registry: bool,
}

/// The search for the logins of one command.
pub(super) struct Search<'a> {
    home: &'a Path,
    /// The command's folder and its project, in which an agent can write settings.
    folders: &'a [PathBuf],
    environment: &'a BTreeMap<String, String>,
    pub logins: Vec<Login>,
    /// The variables that settings take a login from.
    pub variables: Vec<String>,
    /// Files of certificates that settings name.
    pub authorities: Vec<PathBuf>,
}

/// A file of settings, or a variable.
struct Source {
    name: String,
    text: String,
    is_persons: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        home: &'a Path,
        folders: &'a [PathBuf],
        environment: &'a BTreeMap<String, String>,
    ) -> Self {
        Self {
            home,
            folders,
            environment,
            logins: Vec::new(),
            variables: Vec::new(),
            authorities: Vec::new(),
        }
    }

    /// Finds the logins of one kind of installer. Of two for one address, the earlier counts.
    pub(super) fn find(&mut self, registry: Registry) {
        match registry {
            Registry::Npm => {
                self.read_addresses("$npm_config_registry $NPM_CONFIG_REGISTRY $YARN_REGISTRY");
                self.read_npmrc(".npmrc @NPM_CONFIG_USERCONFIG @npm_config_userconfig ~/.npmrc ~/.config/pnpm/rc");
                self.read_yarnrc(".yarnrc.yml ~/.yarnrc.yml");
                self.read_tables("bunfig.toml ~/.bunfig.toml");
            }
            Registry::Python => {
                self.read_addresses(
                    "$PIP_INDEX_URL $PIP_EXTRA_INDEX_URL $UV_INDEX $UV_INDEX_URL $UV_DEFAULT_INDEX \
                     $UV_EXTRA_INDEX_URL @PIP_CONFIG_FILE ~/.config/pip/pip.conf ~/.pip/pip.conf \
                     ~/.config/uv/uv.toml /etc/pip.conf",
                );
                self.read_tables("pyproject.toml uv.toml ~/.config/uv/uv.toml");
                self.read_netrc();
            }
            Registry::Cargo => self.read_cargo(),
            Registry::Go => {
                self.read_addresses("$GOPROXY ~/.config/go/env");
                self.read_netrc();
            }
            Registry::Maven => {
                self.read_maven();
                self.read_gradle();
                self.read_netrc();
            }
            Registry::Ruby => {
                self.read_addresses("~/.gemrc ~/.bundle/config");
                self.read_bundler();
            }
            Registry::Php | Registry::Hex | Registry::Nuget => self.read_netrc(),
        }
    }

    /// Those of `list` that exist. `$NAME` is a variable, `@NAME` the file that one names, and a
    /// relative path lies in the project.
    fn sources(&self, list: &str) -> Vec<Source> {
        let mut sources = Vec::new();
        for name in list.split_whitespace() {
            let paths = match name.split_at(1) {
                ("$", variable) => {
                    let source = |text: &String| Source {
                        name: name.to_owned(),
                        text: text.clone(),
                        is_persons: true,
                    };
                    sources.extend(self.environment.get(variable).map(source));
                    continue;
                }
                ("@", variable) => {
                    Vec::from_iter(self.environment.get(variable).map(PathBuf::from))
                }
                ("~", below) => vec![self.in_home(&below[1..])],
                _ => self.folders.iter().map(|folder| folder.join(name)).collect(),
            };
            sources.extend(paths.iter().filter_map(|path| self.read(path)));
        }
        sources
    }

    fn in_home(&self, below: &str) -> PathBuf {
        let moved = [
            (".config/", "XDG_CONFIG_HOME"),
            (".cargo/", "CARGO_HOME"),
            (".gradle/", "GRADLE_USER_HOME"),
        ];
        let moved = moved.into_iter().find_map(|(usual, variable)| {
            Some(Path::new(self.environment.get(variable)?).join(below.strip_prefix(usual)?))
        });
        moved.unwrap_or_else(|| self.home.join(below))
    }

    fn read(&self, path: &Path) -> Option<Source> {
        path.metadata().ok().filter(|file| file.is_file() && file.len() <= FILE_BYTES_MAX)?;
        let real = path.canonicalize().ok()?;
        let is_agents = |folder: &PathBuf| {
            !self.home.starts_with(folder) && (path.starts_with(folder) || real.starts_with(folder))
        };
        let text = std::fs::read_to_string(&real).ok()?.trim_start_matches('\u{feff}').to_owned();
        Some(Source {
            name: path.display().to_string(),
            text,
            is_persons: !self.folders.iter().any(is_agents),
        })
    }

    fn variable(&mut self, name: &str) -> Option<String> {
        let value = self.environment.get(name)?;
        self.variables.push(name.to_owned());
        Some(value.clone())
    }

    /// The value of a setting, which may stand for a variable: `$NAME`, `${NAME}`, `${env.NAME}`.
    fn expand(&mut self, value: &str) -> Option<String> {
        let Some(reference) = value.strip_prefix('$') else { return Some(value.to_owned()) };
        let name = reference.trim_start_matches('{').trim_start_matches("env.");
        match self.variable(name.split(['}', ':', '-', '?']).next()?) {
            None if !reference.starts_with('{') => Some(value.to_owned()),
            found => found,
        }
    }

    /// Adds a login for `address`. One with no scheme is `https`, unless `near` has it with `http`.
    fn add(&mut self, source: &Source, address: &str, proof: Option<Proof>, near: &[Source]) {
        let address = address.trim_start_matches("sparse+").trim_start_matches("//");
        let plain = format!("http://{}/", address.split('/').next().unwrap_or(address));
        let mentions = |source: &Source| {
            source.is_persons
                && source
                    .text
                    .split_whitespace()
                    .any(|word| format!("{}/", word.trim_end_matches(['"', '\''])).contains(&plain))
        };
        let whole = match address.contains("://") {
            true => address.to_owned(),
            false if near.iter().any(mentions) => format!("http://{address}"),
            false => format!("https://{address}"),
        };
        let is_sendable = |proof: &Proof| !proof.header().contains(char::is_control);
        if let Some((address, proof)) = Url::parse(&whole).ok().zip(proof.filter(is_sendable)) {
            self.logins.push(Login { address, proof, is_persons_registry: source.is_persons });
        }
    }

    /// Addresses that hold their own user and password.
    fn read_addresses(&mut self, list: &str) {
        for source in self.sources(list) {
            let names_proxy =
                |line: &str| split_setting(line).is_some_and(|(key, _)| key.ends_with("proxy"));
            let lines = source
                .text
                .lines()
                .filter(|line| !line.trim_start().starts_with(['#', ';']) && !names_proxy(line));
            for word in lines
                .flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"',|".contains(c)))
            {
                let Some(mut address) =
                    word.find("http").and_then(|at| Url::parse(&word[at..]).ok())
                else {
                    continue;
                };
                if address.username().is_empty() && address.password().is_none() {
                    continue;
                }
                let proof = Proof::password(
                    &unquote(address.username()),
                    &unquote(address.password().unwrap_or_default()),
                );
                let _ = (address.set_username(""), address.set_password(None));
                self.add(&source, beside_index(address.as_str()), Some(proof), &[]);
                self.variables.extend(source.name.strip_prefix('$').map(str::to_owned));
            }
        }
    }

    fn read_npmrc(&mut self, list: &str) {
        self.read_addresses(list);
        let sources = self.sources(&format!("{list} $npm_config_registry $NPM_CONFIG_REGISTRY"));
        for source in &sources {
            let settings: BTreeMap<_, _> = source.text.lines().filter_map(split_setting).collect();
            self.authorities
                .extend(settings.get("cafile").filter(|_| source.is_persons).map(PathBuf::from));
            for (key, value) in &settings {
                let (address, name) = key.rsplit_once(':').unwrap_or(("", key));
                let proof = match name {
                    _ if !address.is_empty() && !address.starts_with("//") => continue,
                    "_authToken" => self.expand(value).map(Proof::Bearer),
                    "_auth" => self
                        .expand(value)
                        .and_then(|pair| decode(&pair))
                        .map(|pair| Proof::pair(&pair)),
                    "_password" => {
                        let user = settings
                            .get(&*key.replace("_password", "username"))
                            .and_then(|user| self.expand(user));
                        let password = self.expand(value).and_then(|password| decode(&password));
                        user.zip(password)
                            .map(|(user, password)| Proof::Password { user, password })
                    }
                    _ => continue,
                };
                let address = if address.is_empty() {
                    settings.get("registry").unwrap_or(&"")
                } else {
                    address
                };
                self.add(source, address, proof, &sources);
            }
        }
    }

    /// Yarn's login stands beside its `npmRegistryServer`, or below the address as a key.
    fn read_yarnrc(&mut self, list: &str) {
        let sources = self.sources(list);
        for source in &sources {
            let lines: Vec<_> =
                source.text.lines().filter(|line| !line.trim().is_empty()).collect();
            let depth = |line: &str| line.len() - line.trim_start().len();
            for (index, line) in lines.iter().enumerate() {
                let proof = match split_setting(line) {
                    Some(("npmAuthToken", token)) => self.expand(token).map(Proof::Bearer),
                    Some(("npmAuthIdent", pair)) => {
                        self.expand(pair).map(|pair| Proof::pair(&decode(&pair).unwrap_or(pair)))
                    }
                    _ => continue,
                };
                let parent = lines[..index].iter().rposition(|above| depth(above) < depth(line));
                let block = lines[parent.map_or(0, |at| at + 1)..]
                    .iter()
                    .take_while(|other| depth(other) >= depth(line));
                let beside = block
                    .filter(|other| depth(other) == depth(line))
                    .filter_map(|other| split_setting(other));
                let beside = beside
                    .into_iter()
                    .find(|(key, _)| *key == "npmRegistryServer")
                    .map(|(_, address)| address);
                let above = parent
                    .map(|at| lines[at].trim().trim_end_matches(':').trim_matches(['"', '\'']));
                if let Some(address) = beside.or(above.filter(|key| key.contains("//"))) {
                    self.add(source, address, proof, &sources);
                }
            }
        }
    }

    /// Tables with a `url`: bun's hold their login, and those of uv and Poetry name its variables.
    fn read_tables(&mut self, list: &str) {
        for source in self.sources(list) {
            let mut values = Vec::from_iter(source.text.parse().ok().map(toml::Value::Table));
            while let Some(value) = values.pop() {
                values
                    .extend(value.as_table().into_iter().flat_map(|table| table.values().cloned()));
                values.extend(value.as_array().into_iter().flatten().cloned());
                let text = |key| value.get(key).and_then(toml::Value::as_str);
                let Some(address) = text("url") else { continue };
                let name = variable_name(text("name").unwrap_or_default());
                let by_name = ["UV_INDEX", "POETRY_HTTP_BASIC"].into_iter().find_map(|start| {
                    let password = self.variable(&format!("{start}_{name}_PASSWORD"))?;
                    let user =
                        self.variable(&format!("{start}_{name}_USERNAME")).unwrap_or_default();
                    Some(Proof::Password { user, password })
                });
                let [token, user, password] =
                    ["token", "username", "password"].map(|key| self.expand(text(key)?));
                let by_password =
                    user.zip(password).map(|(user, password)| Proof::Password { user, password });
                self.add(
                    &source,
                    beside_index(address),
                    by_name.or(token.map(Proof::Bearer)).or(by_password),
                    &[],
                );
            }
        }
    }

    fn read_cargo(&mut self) {
        let registries = |source: &Source| {
            source.text.parse::<toml::Table>().ok()?.get("registries")?.as_table().cloned()
        };
        let credentials =
            self.sources("~/.cargo/credentials.toml ~/.cargo/credentials ~/.cargo/config.toml");
        for source in self.sources(".cargo/config.toml ~/.cargo/config.toml ~/.cargo/config") {
            for (name, registry) in registries(&source).unwrap_or_default() {
                let Some(index) = registry.get("index").and_then(toml::Value::as_str) else {
                    continue;
                };
                let variable = format!("CARGO_REGISTRIES_{}_TOKEN", variable_name(&name));
                let stored = credentials.iter().find_map(|file| {
                    Some(registries(file)?.get(&name)?.get("token")?.as_str()?.to_owned())
                });
                let Some(token) = self.environment.get(&variable).cloned().or(stored) else {
                    continue;
                };
                self.variables.push(variable);
                self.add(&source, beside_index(index), Some(Proof::Bare(token)), &[]);
            }
        }
    }

    /// A `<server>` holds the login for the mirror or repository with its id.
    fn read_maven(&mut self) {
        let settings = self.sources("~/.m2/settings.xml");
        let servers: Vec<_> =
            settings.iter().flat_map(|file| elements(&file.text, "server")).collect();
        for source in self.sources("~/.m2/settings.xml pom.xml") {
            for place in ["mirror", "repository", "pluginRepository"]
                .iter()
                .flat_map(|tag| elements(&source.text, tag))
            {
                let (id, address) = (elements(&place, "id"), elements(&place, "url"));
                let server =
                    servers.iter().find(|server| elements(server, "id").first() == id.first());
                let Some((server, address)) = server.zip(address.first()) else { continue };
                let [user, password] = ["username", "password"].map(|tag| {
                    self.expand(
                        &elements(server, tag).first()?.replace("&lt;", "<").replace("&amp;", "&"),
                    )
                });
                self.add(
                    &source,
                    address,
                    user.zip(password).map(|(user, password)| Proof::Password { user, password }),
                    &[],
                );
            }
        }
    }

    /// Only a build's code knows what a property is for, unless `shopUrl` stands beside `shopPassword`.
    fn read_gradle(&mut self) {
        for source in self.sources("~/.gradle/gradle.properties") {
            let settings: BTreeMap<_, _> = source.text.lines().filter_map(split_setting).collect();
            for (key, password) in &settings {
                let beside =
                    |ending| settings.get(&*format!("{}{ending}", key.strip_suffix("Password")?));
                if let Some((address, user)) =
                    beside("Url").zip(beside("Username").or(beside("User")))
                {
                    self.add(
                        &source,
                        &address.replace("\\:", ":"),
                        Some(Proof::password(user, password)),
                        &[],
                    );
                }
            }
        }
    }

    /// Bundler spells `gems.example.com` as `BUNDLE_GEMS__EXAMPLE__COM`.
    fn read_bundler(&mut self) {
        let mut sources = self.sources(".bundle/config ~/.bundle/config");
        let variables = self.environment.iter().filter(|(name, _)| name.starts_with("BUNDLE_"));
        sources.extend(variables.map(|(name, value)| Source {
            name: format!("${name}"),
            text: format!("{name}: {value}"),
            is_persons: true,
        }));
        for source in &sources {
            for line in source
                .text
                .lines()
                .filter(|line| crate::text::settings_without_secrets(line).is_empty())
            {
                let Some((key, pair)) = split_setting(line) else { continue };
                let address =
                    key.trim_start_matches("BUNDLE_").replace("___", "-").replace("__", ".");
                self.add(
                    source,
                    &address.to_lowercase(),
                    Some(Proof::pair(&unquote(pair))),
                    &sources,
                );
                self.variables.extend(source.name.strip_prefix('$').map(str::to_owned));
            }
        }
    }

    /// It holds the logins of any machine, so it makes none a registry. It names no port either.
    fn read_netrc(&mut self) {
        for source in self.sources("@NETRC ~/.netrc") {
            let source = Source { is_persons: false, ..source };
            let words: Vec<_> = source.text.split_whitespace().collect();
            for entry in words
                .split(|word| ["machine", "default"].contains(word))
                .filter(|entry| entry.len() % 2 == 1)
            {
                let field =
                    |name| entry[1..].chunks(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
                let proof = field("password")
                    .map(|password| Proof::password(field("login").unwrap_or_default(), password));
                self.add(&source, &format!("{ANY_PORT}://{}/", entry[0]), proof, &[]);
            }
        }
    }
}

/// The scheme of a login that is for a host, whatever the port.
pub(super) const ANY_PORT: &str = "netrc";

/// A registry keeps its files beside its index, and not below it.
fn beside_index(address: &str) -> &str {
    let bare = address.trim_end_matches('/');
    ["/simple", "/+simple", "/index"]
        .iter()
        .find_map(|last| bare.strip_suffix(last))
        .unwrap_or(address)
}

fn variable_name(name: &str) -> String {
    name.to_uppercase().replace(['-', '.'], "_")
}

fn decode(base64: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(base64).ok()?).ok()
}

fn unquote(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The contents of the elements called `tag`, outside comments.
fn elements(markup: &str, tag: &str) -> Vec<String> {
    let mut parts = markup.split("<!--");
    let first = parts.next().unwrap_or_default().to_owned();
    let live = parts
        .fold(first, |live, part| live + part.split_once("-->").map_or("", |(_, after)| after));
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    live.split(&open)
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(&close)?.0.trim().to_owned()))
        .collect()
}

#[cfg(test)]
mod tests;
