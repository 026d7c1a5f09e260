//! The signing key, and the memory of what it last signed.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::SigningKey;
use signed_note::{Note, StandardSigner};

use super::own_home::OwnHome;
use super::{Checkpoint, Context, Hash, LedgerError, VerifierKey, files};
use crate::approval::upkeep::Identity;
use crate::home::Home;

/// The byte that names Ed25519 in a C2SP key.
const ED25519: u8 = 1;

/// Signs checkpoints for one origin.
///
/// A new key is staged under another name until it has signed once. So a key that is in place
/// always has a checkpoint, and the lack of one shows that it was removed.
pub struct Signer {
    signer: StandardSigner,
    identity: Identity,
    is_staged: AtomicBool,
}

impl Signer {
    /// Where the key is.
    pub fn key_path(home: &Home) -> PathBuf {
        home.keys().join("checkpoint-key")
    }

    /// The latest checkpoint, and its copy beside the key. With that copy, putting back an old
    /// ledger together with its checkpoint does not get a fork signed.
    pub fn checkpoint_paths(home: &Home) -> [PathBuf; 2] {
        [home.checkpoint(), home.keys().join("checkpoint-signed")]
    }

    pub(super) fn staged_path(home: &Home) -> PathBuf {
        Self::key_path(home).with_added_extension("new")
    }

    /// Makes a new origin and its key, and stages the key.
    pub fn stage(home: &Home) -> Result<Self, LedgerError> {
        let path = Self::staged_path(home);
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(std::io::Error::other).cannot("make", &path)?;
        let origin = format!("myclaw/{}", uuid::Uuid::new_v4());
        let public = SigningKey::from_bytes(&seed).verifying_key();
        let id = signed_note::key_id(&origin, &[&[ED25519], &public.as_bytes()[..]].concat());
        let secret = BASE64_STANDARD.encode([&[ED25519], &seed[..]].concat());
        let text = format!("PRIVATE+KEY+{origin}+{id:08x}+{secret}\n");
        files::create_dir(&home.keys())?;
        files::replace(&path, text.as_bytes())?;
        Ok(Self::parse(&text, true).expect("a key that was just made is well formed"))
    }

    /// The signer for `key`, if `home` holds its secret half.
    pub fn load(home: &Home, key: &VerifierKey) -> Result<Option<Self>, LedgerError> {
        for (path, is_staged) in [(Self::key_path(home), false), (Self::staged_path(home), true)] {
            let signer = files::read_text(&path)?.and_then(|text| Self::parse(&text, is_staged));
            if signer.as_ref().is_some_and(|signer| signer.identity.key == key.to_string()) {
                return Ok(signer);
            }
        }
        Ok(None)
    }

    fn parse(text: &str, is_staged: bool) -> Option<Self> {
        let signer = StandardSigner::new(text.trim()).ok()?;
        let secret = BASE64_STANDARD.decode(text.trim().splitn(5, '+').last()?).ok()?;
        let public = SigningKey::try_from(secret.get(1..)?).ok()?.verifying_key();
        let origin = signed_note::Signer::name(&signer).to_owned();
        let key = signed_note::new_ed25519_verifier_key(&origin, &public);
        Some(Self { signer, identity: Identity { origin, key }, is_staged: is_staged.into() })
    }

    /// The origin and the public key.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Whether the key has yet to sign its first checkpoint.
    pub fn is_staged(&self) -> bool {
        self.is_staged.load(Ordering::Acquire)
    }

    /// A checkpoint for a tree head. It is not stored.
    pub fn sign(&self, size: u64, root: Hash) -> Checkpoint {
        let origin = &self.identity.origin;
        let sign = || {
            let head =
                tlog_tiles::Checkpoint::new(origin, size, tlog_tiles::Hash(root), "").ok()?;
            let mut note = Note::new(&head.to_bytes(), &[]).ok()?;
            note.add_sigs(&[&self.signer]).ok()?;
            Checkpoint::parse(str::from_utf8(&note.to_bytes()).ok()?)
        };
        sign().expect("a key's name is a valid origin")
    }

    /// Signs a tree head whose records are durable in both copies, and stores the checkpoint.
    pub(super) fn publish(&self, own: &OwnHome, size: u64, root: Hash) -> Result<(), LedgerError> {
        let text = self.sign(size, root).to_string();
        // The key remembers a checkpoint before anybody can see it.
        for path in Self::checkpoint_paths(&own.home).iter().rev() {
            own.replace(path, text.as_bytes())?;
        }
        if self.is_staged() {
            own.rename(&Self::staged_path(&own.home), &Self::key_path(&own.home))?;
            self.is_staged.store(false, Ordering::Release);
        }
        Ok(())
    }
}
