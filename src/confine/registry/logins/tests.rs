use super::*;

/// The address and the header of each login that a file gives, with a few variables set.
fn found(registry: Registry, files: &[(&str, &str)]) -> Vec<String> {
    let home = tempfile::tempdir().unwrap();
    let folders = [home.path().join("project")];
    for (name, text) in files {
        let path = home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let environment =
        [("TOKEN", "t"), ("UV_INDEX_SHOP_USERNAME", "u"), ("UV_INDEX_SHOP_PASSWORD", "p")];
    let environment = environment.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let mut search = Search::new(home.path(), &folders, &environment);
    search.find(registry);
    let owner = |login: &Login| if login.is_persons_registry { "" } else { " (asked for)" };
    let describe =
        |login: &Login| format!("{} {}{}", login.address, login.proof.header(), owner(login));
    search.logins.iter().map(describe).collect()
}

#[test]
fn each_installers_login_is_found_with_its_address() {
    use Registry::*;
    let maven = "<!-- <server><id>a</id><username>x</username><password>x</password></server> -->\
        <server><id>a</id><username>u</username>\n<password>p</password></server>\
        <mirror><id>a</id><url>https://r/m</url></mirror><mirror><id>b</id><url>https://s</url></mirror>";
    let yarn = "npmScopes:\n  a:\n    npmRegistryServer: \"https://s\"\n  b:\n    \
        npmAuthToken: \"${TOKEN:-}\"\n    npmRegistryServer: \"https://r\"\n";
    let index = "[[tool.uv.index]]\nname = \"shop\"\nurl = \"https://r/p/simple\"";
    for (registry, file, text, login) in [
        (
            Npm,
            ".npmrc",
            "\u{feff}//r/a/:_authToken=t\r\n;//s/:_authToken=x",
            "https://r/a/ Bearer t",
        ),
        (Npm, ".npmrc", "registry=http://r:81\n//r:81/:_auth=dTpw", "http://r:81/ Basic dTpw"),
        (Npm, ".npmrc", "//r/:username=u\n//r/:_password=\"cA==\"", "https://r/ Basic dTpw"),
        (
            Npm,
            ".npmrc",
            "registry=https://r/\n_auth=dTpw\nhttps-proxy=http://a:b@s",
            "https://r/ Basic dTpw",
        ),
        (
            Npm,
            "project/.npmrc",
            "registry=http://r/\n//r/:_authToken=${TOKEN}",
            "https://r/ Bearer t (asked for)",
        ),
        (Npm, ".yarnrc.yml", yarn, "https://r/ Bearer t"),
        (
            Npm,
            ".yarnrc.yml",
            "npmRegistries:\n  //r:\n    npmAuthIdent: \"u:p\"",
            "https://r/ Basic dTpw",
        ),
        (
            Npm,
            ".bunfig.toml",
            "[install.scopes]\na = { url = \"https://r\", token = \"$TOKEN\" }",
            "https://r/ Bearer t",
        ),
        (
            Python,
            ".pip/pip.conf",
            "[global]\nproxy = http://a:b@s\nindex-url = https://u:%70@r/p/simple/",
            "https://r/p Basic dTpw",
        ),
        (Python, "project/pyproject.toml", index, "https://r/p Basic dTpw (asked for)"),
        (
            Python,
            ".netrc",
            "machine r\n  login u password p\ndefault login a password b",
            "netrc://r/ Basic dTpw (asked for)",
        ),
        (
            Cargo,
            ".cargo/config.toml",
            "[registries.a]\nindex = \"sparse+https://r/c/index/\"\ntoken = \"t\"",
            "https://r/c t",
        ),
        (Maven, ".m2/settings.xml", maven, "https://r/m Basic dTpw"),
        (
            Maven,
            ".gradle/gradle.properties",
            "aUrl=https://r/m\naUsername=u\naPassword=p",
            "https://r/m Basic dTpw",
        ),
        (
            Ruby,
            ".bundle/config",
            "---\nBUNDLE_MY___GEMS__COM: \"u:p\"\nBUNDLE_BUILD__PG: \"-a\"",
            "https://my-gems.com/ Basic dTpw",
        ),
    ] {
        assert_eq!(found(registry, &[(file, text)]), [login], "{text}");
    }
}
