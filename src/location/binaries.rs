//! The files that locations lie in, each opened once.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::binary::Binary;
use crate::symbols::{ObjectId, Objects};

/// A file that was not asked for during so many requests leaves resident memory.
const ROUND: u64 = 8192;

struct Opened {
    binary: Option<Arc<Binary>>,
    /// The last round in which it was asked for.
    round: u64,
}

pub(super) struct Binaries {
    opened: FxHashMap<ObjectId, Opened>,
    tables: bool,
    requests: u64,
}

impl Binaries {
    pub fn new(tables: bool) -> Self {
        Self { opened: FxHashMap::default(), tables, requests: 0 }
    }

    pub fn get(&mut self, object: ObjectId, objects: &mut Objects) -> Option<Arc<Binary>> {
        self.requests += 1;
        let round = self.requests / ROUND;
        if self.requests.is_multiple_of(ROUND) {
            let idle = self.opened.values().filter(|opened| opened.round + 2 == round);
            idle.flat_map(|opened| &opened.binary).for_each(|binary| binary.image.release());
        }
        let mut open = || Binary::new(objects.image(object)?, self.tables).map(Arc::new);
        let opened = self.opened.entry(object).or_insert_with(|| Opened { binary: open(), round });
        opened.round = round;
        opened.binary.clone()
    }
}
