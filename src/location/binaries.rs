//! The files that locations lie in, each opened once.

use std::sync::Arc;

use crate::binary::Binary;
use crate::symbols::{ObjectId, Objects};

/// A file that was not asked for during so many requests leaves resident memory.
const ROUND: u64 = 4096;

struct Opened {
    binary: Option<Arc<Binary>>,
    /// The last round in which it was asked for.
    round: u64,
}

pub(super) struct Binaries {
    /// By object.
    opened: Vec<Option<Opened>>,
    tables: bool,
    requests: u64,
}

impl Binaries {
    pub fn new(tables: bool) -> Self {
        Self { opened: Vec::new(), tables, requests: 0 }
    }

    pub fn get(&mut self, object: ObjectId, objects: &mut Objects) -> Option<&Arc<Binary>> {
        self.requests += 1;
        let round = self.requests / ROUND;
        if self.requests.is_multiple_of(ROUND) {
            let idle = self.opened.iter().flatten().filter(|opened| opened.round + 2 == round);
            idle.flat_map(|opened| &opened.binary).for_each(|binary| binary.image.release());
        }
        let mut open = || Binary::new(objects.image(object)?, self.tables).map(Arc::new);
        let index = object.0 as usize;
        if self.opened.len() <= index {
            self.opened.resize_with(index + 1, || None);
        }
        let opened = self.opened[index].get_or_insert_with(|| Opened { binary: open(), round });
        opened.round = round;
        opened.binary.as_ref()
    }
}
