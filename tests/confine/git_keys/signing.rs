//! Signing and verifying, with keys that are made for each test.

use super::{repository, uses};
use crate::scene::Scene;
use crate::support::{assert_contains, run};

/// A scene in which git signs, and which stops the agents that it has started.
struct Signing(Scene);

impl Signing {
    fn after(setup: &str) -> Self {
        let signing = Self(repository(""));
        signing.0.plain(&format!("git config --global commit.gpgsign true\n{setup}"));
        signing
    }

    fn by_gpg() -> Self {
        Self::after(
            "gpg -q --batch --passphrase '' --quick-gen-key 'Ada <ada@example.org>' ed25519",
        )
    }

    fn by_ssh() -> Self {
        Self::after(
            "mkdir -m 700 ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id
             echo ada@example.org $(cat ~/.ssh/id.pub) > ~/.ssh/signers
             git config --global gpg.format ssh; git config --global user.signingkey '~/.ssh/id.pub'
             git config --global gpg.ssh.allowedSignersFile '~/.ssh/signers'",
        )
    }
}

impl Drop for Signing {
    fn drop(&mut self) {
        self.0.plain("gpgconf --kill all; [ ! -f ~/agent ] || kill $(cat ~/agent)");
    }
}

const SIGN_AND_VERIFY: &str = "git commit -q --allow-empty -m two; git tag -sm v1 v1
    git log -1 --format=%G?; git verify-tag v1 2> /dev/null && echo verified";

#[test]
fn a_scripts_commit_and_tag_take_one_card_for_each_kind_of_key() {
    let x509 = Signing::after(
        "mkdir -m 700 ~/.gnupg; echo disable-crl-checks > ~/.gnupg/gpgsm.conf
         printf '%s\n' 'Key-Type: RSA' 'Key-Length: 2048' 'Key-Usage: sign, cert' 'Serial: 1' \
             'Name-DN: CN=Ada' 'Name-Email: ada@example.org' %no-protection |
             gpgsm --batch --pinentry-mode loopback --passphrase-fd 3 --gen-key 3< /dev/null | gpgsm --import
         gpgsm --with-colons -K | awk -F: '/^fpr/ { print $10, \"S relax\" }' > ~/.gnupg/trustlist.txt
         gpgconf --kill all
         git config --global gpg.format x509; git config --global user.signingkey ada@example.org",
    );
    for (mut signing, key) in [
        (Signing::by_gpg(), "Ada <ada@example.org>"),
        (Signing::by_ssh(), "~/.ssh/id.pub"),
        (x509, "ada@example.org"),
    ] {
        let ran = signing.0.granting(SIGN_AND_VERIFY);
        ran.assert("G verified", &[&format!("sign with the key {key}")]);
        assert_eq!(signing.0.plain("git log -1 --format=%G?"), "G\n");
    }
}

#[test]
fn a_signed_commit_is_one_card_and_can_be_undone() {
    for mut signing in [Signing::by_gpg(), Signing::by_ssh()] {
        let scene = &mut signing.0;
        scene.plain("gpgconf --kill all");
        let (request, _) = scene.with_one_card(&["git", "commit", "-q", "--allow-empty", "-m2"]);
        assert_eq!(uses(&request).len(), 1, "{request}");
        let passing =
            ["myclaw", "hook", "shell", "codex", "--json", r#""git log -1 --format=%G?""#];
        assert_eq!(run(&mut scene.command(&passing, "")).success(), "G\n");
        assert_eq!(scene.undo()["status"], "undone");
        assert_eq!(scene.plain("git log --format=%s"), "one\n");
    }
}

#[test]
fn a_key_in_the_persons_agent_goes_by_its_fingerprint() {
    let mut signing = Signing::by_ssh();
    let scene = &mut signing.0;
    let fingerprint = scene.plain(
        "eval $(ssh-agent -sa ~/.ssh/socket) > /dev/null; echo $SSH_AGENT_PID > ~/agent
         ssh-add -q ~/.ssh/id; rm ~/.ssh/id
         git config --global user.signingkey \"key::$(cat ~/.ssh/id.pub)\"
         ssh-keygen -lf ~/.ssh/id.pub | cut -d' ' -f2",
    );
    let mut command = scene.confined(SIGN_AND_VERIFY);
    let running = scene.start(command.env("SSH_AUTH_SOCK", scene.sandbox.path("~/.ssh/socket")));
    let held = format!("sign with the key {}", fingerprint.trim());
    scene.attend(running, "approve").assert("G verified", &[&held]);
}

#[test]
fn a_keys_id_in_the_settings_is_not_taken_for_a_secret() {
    let mut signing = Signing::by_gpg();
    let id = signing.0.plain(
        "id=$(gpg --with-colons -K | awk -F: '/^fpr/ { print $10 }')
         git config --global user.signingkey $id; printf $id",
    );
    signing.0.granting(SIGN_AND_VERIFY).assert("G verified", &[&format!("sign with the key {id}")]);
}

#[test]
fn nothing_is_signed_unasked_and_nothing_but_gits_own_texts() {
    let mut signing = Signing::by_gpg();
    let ran = signing.0.denying("git commit -q --allow-empty -m two; git log --format=%s");
    ran.assert("one", &["sign with the key Ada <ada@example.org>"]);
    let ran =
        signing.0.granting("echo I owe you | $(git config gpg.program) --status-fd=2 -bsau Ada");
    ran.assert("", &["sign with the key Ada"]);
    assert_contains(ran.stderr, "only a commit, a tag or a push certificate is signed");
}

#[test]
fn a_tests_own_key_and_signer_work_with_no_card() {
    let mut signing = Signing::by_ssh();
    let ran = signing.0.denying(
        r#"cd $(mktemp -d); git init -q; ssh-keygen -qt ed25519 -N '' -f key
           git config user.signingkey $PWD/key.pub; git commit -q --allow-empty -m own && echo signed
           printf '#!/bin/sh\necho own signer; exit 1' > signer; chmod +x signer
           git config gpg.ssh.program $PWD/signer; git commit -q --allow-empty -m fails"#,
    );
    ran.assert("signed own signer", &[]);
}

#[test]
fn a_push_certificate_is_signed() {
    let mut signing = Signing::by_gpg();
    signing.0.plain("git -C ~/server/a.git config receive.certNonceSeed made-up");
    signing
        .0
        .write_script("~/server/a.git/hooks/pre-receive", "echo $GIT_PUSH_CERT_STATUS > ~/seen");
    let ran = signing.0.granting("git push -q --signed ~/server/a.git main");
    ran.assert("", &["push to ~/server/a.git", "sign with the key Ada <ada@example.org>"]);
    assert_eq!(signing.0.line("~/seen"), "G");
}
