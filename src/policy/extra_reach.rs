//! What a confined command may reach beyond its project without a card of its own.

use std::path::{Path, PathBuf};

use super::Policy;
use super::pattern::is_listed;
use super::resolve::expand_home;
use super::rule::{Allow, Registry};
pub use crate::approval::ExtraReach;

impl ExtraReach {
    /// [`Self::hosts`], and those that `variable` finds in the environment that the command starts
    /// with.
    pub fn all_hosts(&self, variable: impl Fn(&str) -> Option<String>) -> Vec<String> {
        let values = self.host_variables.iter().filter_map(|name| variable(name));
        let mut hosts = self.hosts.clone();
        values.for_each(|value| add_new(&mut hosts, servers_in(&value)));
        hosts
    }

    pub(super) fn add(&mut self, other: Self) {
        add_new(&mut self.hosts, other.hosts);
        add_new(&mut self.host_variables, other.host_variables);
        add_new(&mut self.registries, other.registries);
        add_new(&mut self.reads, other.reads);
        add_new(&mut self.writes, other.writes);
        self.finds_processes |= other.finds_processes;
    }
}

pub(super) fn add_new<T: PartialEq>(list: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

/// What the installers of one kind of package need. Each field is a list parted by spaces.
struct Needs {
    hosts: &'static str,
    /// The user's own settings, which may name a mirror.
    settings: &'static str,
    variables: &'static str,
}

fn needs(registry: Registry) -> Needs {
    match registry {
        Registry::Npm => Needs {
            hosts: "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com jsr.io npm.jsr.io",
            settings: "~/.npmrc ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml ~/.config/pnpm/rc",
            variables: "npm_config_registry NPM_CONFIG_REGISTRY YARN_REGISTRY \
                        YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY",
        },
        Registry::Python => Needs {
            hosts: "pypi.org files.pythonhosted.org",
            settings: "~/.config/pip/pip.conf ~/.pip/pip.conf ~/.config/uv/uv.toml /etc/pip.conf \
                       /etc/uv/uv.toml",
            variables: "PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_EXTRA_INDEX_URL UV_INDEX \
                        UV_DEFAULT_INDEX",
        },
        Registry::Cargo => Needs {
            hosts: "index.crates.io static.crates.io",
            settings: "~/.cargo/config.toml ~/.cargo/config",
            variables: "",
        },
        Registry::Go => Needs {
            hosts: "proxy.golang.org sum.golang.org",
            settings: "~/.config/go/env",
            variables: "GOPROXY",
        },
        Registry::Maven => Needs {
            hosts: "repo.maven.apache.org repo1.maven.org plugins.gradle.org services.gradle.org \
                    plugins-artifacts.gradle.org",
            settings: "~/.m2/settings.xml",
            variables: "",
        },
        Registry::Ruby => Needs {
            hosts: "rubygems.org index.rubygems.org",
            settings: "~/.bundle/config ~/.gemrc",
            variables: "",
        },
        Registry::Php => Needs {
            hosts: "repo.packagist.org packagist.org",
            settings: "~/.config/composer/config.json",
            variables: "",
        },
        Registry::Hex => {
            Needs { hosts: "repo.hex.pm builds.hex.pm", settings: "", variables: "HEX_MIRROR" }
        }
        Registry::Nuget => {
            Needs { hosts: "api.nuget.org", settings: "~/.nuget/NuGet/NuGet.Config", variables: "" }
        }
    }
}

/// A line of an installer's settings that has one of these in it may name a mirror.
const MIRROR_KEYS: &str = "*registry* *index* url* <url>* GOPROXY* *mirror* http*";

/// Whether a line sets a proxy, which leads to every host. Go's `GOPROXY` is a mirror.
fn names_proxy(line: &str) -> bool {
    let key = line.split(['=', ':', ' ']).next().unwrap_or_default();
    is_listed(key, "*proxy*") && key != "GOPROXY"
}

/// Hosts that tools report usage to, or ask for a newer version of themselves.
const TELEMETRY: &str = "\
    telemetry.nextjs.org telemetry.vercel.com telemetry.nuxt.com telemetry.nuxtjs.com \
    telemetry.astro.build telemetry.redwoodjs.com analytics.gatsbyjs.com checkpoint.prisma.io \
    checkpoint-api.hashicorp.com checkpoint.hashicorp.com dc.services.visualstudio.com \
    *.applicationinsights.azure.com *.events.data.microsoft.com www.google-analytics.com \
    ssl.google-analytics.com api.segment.io api.mixpanel.com *.scarf.sh sparrow.cloudflare.com \
    telemetry.go.dev analytics.brew.sh api.gradio.app data.streamlit.io update.electronjs.org \
    version.pm2.io analytics.dvc.org \
    update.googleapis.com clients2.google.com android.clients.google.com redirector.gvt1.com \
    content-autofill.googleapis.com optimizationguide-pa.googleapis.com";

/// Whether a host only takes usage reports or update checks, which are refused with no card.
pub fn is_telemetry(host: &str) -> bool {
    is_listed(host.trim_end_matches('.'), TELEMETRY)
}

/// The `host:port` of a web address.
pub(super) fn server_of(address: &str) -> Option<String> {
    let url = url::Url::parse(address).ok()?;
    Some(format!("{}:{}", url.host_str()?.trim_end_matches('.'), url.port_or_known_default()?))
}

/// The `host:port` of each web address in a setting.
fn servers_in(text: &str) -> Vec<String> {
    let words = text.split(|c: char| c.is_whitespace() || "\"',|<>=".contains(c));
    words.filter_map(|word| server_of(&word[word.find("http")?..])).collect()
}

impl Policy {
    /// The package registries that installers use here, each as `HOST:PORT`.
    pub(crate) fn registry_hosts(&self) -> Vec<String> {
        let hosts = |registry: &Registry| {
            let allow = Allow { registry: Some(*registry), ..Allow::default() };
            self.extra_reach(&allow).all_hosts(|name| std::env::var(name).ok())
        };
        Registry::ALL.iter().flat_map(hosts).collect()
    }

    fn paths_in(&self, list: &str) -> Vec<PathBuf> {
        list.split_whitespace().map(|path| expand_home(Path::new(path), &self.home)).collect()
    }

    /// What a rule's `allow` table comes to on this machine.
    pub(super) fn extra_reach(&self, allow: &Allow) -> ExtraReach {
        let words = |list: &str| Vec::from_iter(list.split_whitespace().map(str::to_owned));
        let mut extra_reach = ExtraReach {
            hosts: words(&allow.hosts),
            reads: self.paths_in(&allow.reads),
            writes: self.paths_in(&allow.writes),
            finds_processes: allow.finds_processes,
            ..ExtraReach::default()
        };
        let Some(needs) = allow.registry.map(needs) else { return extra_reach };
        extra_reach.hosts.extend(needs.hosts.split_whitespace().map(|host| format!("{host}:443")));
        extra_reach.host_variables = words(needs.variables);
        extra_reach.registries.extend(allow.registry.map(|registry| registry.to_string()));
        for file in self.paths_in(needs.settings) {
            let Some(text) = self.disk.small_text(&file) else { continue };
            let names_mirror = |line: &&str| {
                !line.starts_with(['#', ';']) && is_listed(line, MIRROR_KEYS) && !names_proxy(line)
            };
            let mirrors = text.lines().map(str::trim).filter(names_mirror).flat_map(servers_in);
            add_new(&mut extra_reach.hosts, mirrors);
        }
        extra_reach
    }
}
