//! A machine's ledger that grows in steps as a daemon's does, at next to no cost.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::ControlFlow;

use myclaw::home::Home;
use myclaw::ledger::{Chain, Checkpoint, Mirror, Signer};

pub struct Feed {
    home: Home,
    /// The mirror as it will be in the end.
    whole: Mirror,
    mirror: File,
    /// Where each step ends in it, and what is then signed.
    steps: VecDeque<(u64, Checkpoint)>,
}

impl Feed {
    /// Takes the mirror out of `home`, which was never opened, to give it back in `steps` parts.
    pub fn new(home: &Home, steps: u64) -> Self {
        let whole = Mirror::open(&home.mirror()).unwrap();
        let (size, mut chain, mut heads) = (whole.size().unwrap(), Chain::default(), Vec::new());
        let read = whole.scan(whole.start(), |record| {
            chain.push(record).unwrap();
            if record.ends_commit() && record.end() >= size * (heads.len() as u64 + 1) / steps {
                heads.push((record.end(), chain.size(), chain.root()));
            }
            ControlFlow::Continue(())
        });
        assert_eq!(read.unwrap().damage, None);
        let signer = Signer::load(home, chain.key().unwrap()).unwrap().unwrap();
        let steps = heads.into_iter().map(|(end, size, root)| (end, signer.sign(size, root)));
        fs::remove_file(home.mirror()).unwrap();
        let mirror = File::create(home.mirror()).unwrap();
        Self { home: home.clone(), whole, mirror, steps: steps.collect() }
    }

    /// Appends the next part and signs it. Gives the number of records, unless no part was left.
    pub fn step(&mut self) -> Option<u64> {
        let (end, checkpoint) = self.steps.pop_front()?;
        let start = self.mirror.metadata().unwrap().len();
        io::copy(&mut self.whole.bytes_from(start).take(end - start), &mut self.mirror).unwrap();
        let staged = self.home.checkpoint().with_extension("tmp");
        File::create(&staged).unwrap().write_all(checkpoint.to_string().as_bytes()).unwrap();
        fs::rename(staged, self.home.checkpoint()).unwrap();
        Some(checkpoint.size)
    }
}
