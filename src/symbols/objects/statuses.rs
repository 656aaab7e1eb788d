//! How the searches for the objects' files went.

use super::{ObjectId, Objects};
use crate::store::{SEARCHES, Trust};
use crate::symbols::{Kind, Status, demangle, status};

impl Objects {
    /// Whether any address in the object has been asked about.
    pub(crate) fn is_needed(&self, id: ObjectId) -> bool {
        self.object(id).loaded.is_some()
    }

    /// Looks for the object's file, if that has not happened yet, and says how it went.
    pub(crate) fn status(&mut self, id: ObjectId) -> Status {
        self.ensure_loaded(id);
        let mut search = self.object(id).loaded.as_ref().map(|(_, search)| search.clone()).unwrap_or_default();
        if self.has_embedded_names(id) && search.found.is_none() {
            search.found = Some(("the recording".into(), Trust::Embedded));
        }
        #[cfg(feature = "inline")]
        if let Some(Some(info)) = self.object(id).debug_info.get() {
            search.missing_debug_files = info.missing_files();
        }
        Status {
            path: demangle::text(self.path(id)).into(),
            kind: self.kind(id),
            build_id: self.build_id(id),
            refused_section: self.loaded_image(id).and_then(|image| image.refused_section()),
            has_changed: self.loaded_image(id).is_some_and(|image| image.has_changed()),
            richness: self.loaded_image(id).map(|image| image.richness()),
            search,
        }
    }

    /// The statuses of the objects that were needed and could have a file, one for each path and build id.
    pub(crate) fn needed(&mut self) -> Vec<Status> {
        let needed: Vec<_> = self.ids().filter(|&id| self.is_needed(id) && self.kind(id) != Kind::Special).collect();
        let mut statuses: Vec<_> = needed.into_iter().map(|id| self.status(id)).collect();
        statuses.sort_by_cached_key(|status| (status.path.clone(), status.build_id.map(|id| id.to_string())));
        statuses.dedup_by(|a, b| (&a.path, a.build_id, &a.search.found) == (&b.path, b.build_id, &b.search.found));
        statuses
    }

    /// Warnings about the needed files, each with its remedy. Their paths may hold control characters.
    pub(crate) fn remarks(&mut self) -> Vec<String> {
        if !SEARCHES {
            return self.remarks_without_search();
        }
        let needed = self.needed();
        [self.store.remarks(needed.iter().map(|status| &status.search)), status::remarks(&needed)].concat()
    }

    /// The micro build looks in one place, so it has one remedy.
    fn remarks_without_search(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for id in self.ids().filter(|&id| self.is_needed(id) && self.kind(id) == Kind::File) {
            let fault = match self.loaded_image(id) {
                None => "is missing, or is another build",
                Some(image) if image.has_changed() => "changed while fpwalk read it",
                Some(_) => continue,
            };
            let path = demangle::text(self.path(id));
            remarks.push(format!("{path} {fault}; on the host, `fpwalk stack` takes the right one with --symfs"));
        }
        remarks
    }
}
