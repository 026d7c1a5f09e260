//! What a server is called.

/// Programs that only start the server that their arguments name.
#[rustfmt::skip]
const LAUNCHERS: &[&str] = &[
    "npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "node", "deno", "tsx", "uv", "uvx", "pipx",
    "python", "sh", "bash", "env", "docker", "podman", "java", "go", "run", "exec", "dlx", "tool",
];

/// Options of those programs whose value is not the server.
const VALUED_OPTIONS: &[&str] =
    &["-e", "--env", "-v", "--mount", "--name", "--network", "--with", "--python", "--from", "-c"];

/// Names of files and folders that say nothing about a server.
const GENERIC: &[&str] =
    &["index", "main", "server", "cli", "app", "dist", "build", "src", "bin", "lib", ""];

const NAME_BYTES_MAX: usize = 64;

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// `name`, if it can stand in a class and between the underscores of `mcp__NAME__TOOL`.
pub(crate) fn check_name(name: &str) -> Result<String, String> {
    let fits = (1..=NAME_BYTES_MAX).contains(&name.len()) && name.chars().all(is_allowed);
    match fits && !name.contains("__") && !name.ends_with('_') {
        true => Ok(name.to_owned()),
        false => Err("use 1 to 64 letters, digits, '-', '.' or single '_' between them".to_owned()),
    }
}

/// A name for the server that `command` starts, such as `server-filesystem`.
pub(crate) fn server_name(command: &[String]) -> String {
    let is_launcher = |word: &str| {
        let name = word.rsplit('/').next().unwrap_or(word);
        LAUNCHERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
    };
    let before = std::iter::once("").chain(command.iter().map(String::as_str));
    let mut words = command.iter().zip(before).filter(|(word, before)| {
        !(word.starts_with('-') || word.contains('=') || VALUED_OPTIONS.contains(before))
    });
    let server = words.find(|(word, _)| !is_launcher(word)).map_or("", |(word, _)| word);
    let stems = server.rsplit('/').map(|part| part.split(['@', ':', '.']).next().unwrap_or(part));
    let name = stems.into_iter().find(|stem| !GENERIC.contains(stem)).unwrap_or("server");
    let name: String = name.replace(|c| !is_allowed(c), "-").chars().take(NAME_BYTES_MAX).collect();
    check_name(&name).unwrap_or_else(|_| name.replace('_', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_after_itself_and_not_its_launcher() {
        for (command, name) in [
            ("npx -y @modelcontextprotocol/server-filesystem@1.2 /tmp", "server-filesystem"),
            ("/usr/bin/node /opt/shop/dist/index.js", "shop"),
            ("python3.12 -m mcp_server_git", "mcp_server_git"),
            ("docker run -i --rm -e TOKEN ghcr.io/acme/tickets:2", "tickets"),
            ("env A=1 ./my__db.py", "my--db"),
            ("python3 server.py", "server"),
        ] {
            let words: Vec<_> = command.split(' ').map(str::to_owned).collect();
            assert_eq!(server_name(&words), name);
        }
    }
}
