//! Getting an object's names and code from the store.

use std::sync::Arc;

use super::{Contents, Found, KERNEL, Key, ObjectId, Objects, Recorded};
use crate::store::{Fault, Role, Search, Trust, Wanted};
use crate::symbols::Kind;
use crate::symbols::kernel::Kernel;
use crate::symbols::kind::module_name;

impl Objects {
    fn kernel(&mut self, recording: usize) -> Arc<Kernel> {
        let Recorded { build_ids, boot } = &mut self.recordings[recording];
        boot.build_id = boot.build_id.or_else(|| *build_ids.get(KERNEL)?);
        let boot = &self.recordings[recording].boot;
        let mut alike = self.recordings.iter().map(|recorded| &recorded.boot).filter(|other| other.is_like(boot));
        let kernel =
            boot.kernel.clone().or_else(|| alike.find_map(|other| other.kernel.clone())).unwrap_or_else(|| {
                let needs_list = boot.embedded.is_empty() && !self.store.recording.live;
                Arc::new(Kernel::load(&self.store, boot.build_id, boot.reference.as_ref(), needs_list))
            });
        self.recordings[recording].boot.kernel.insert(kernel).clone()
    }

    pub(super) fn ensure_loaded(&mut self, id: ObjectId) {
        if self.object(id).loaded.is_none() {
            self.objects[id.0 as usize].loaded = Some(self.load(id));
        }
    }

    fn load(&mut self, id: ObjectId) -> (Contents, Search) {
        let Key { kind, path, inode, instance, fingerprint, was_replaced, recording, .. } = self.object(id).key.clone();
        let mut search = Search::default();
        let build_id = self.build_id(id);
        let wanted = |role| Wanted { role, path: &path, build_id, inode, fingerprint };
        let image = match kind {
            Kind::File if was_replaced => {
                search.reject(String::from_utf8_lossy(&path).into(), Fault::Replaced, true);
                None
            }
            Kind::Kernel | Kind::Module | Kind::Generated if !crate::store::SEARCHES => None,
            Kind::File => self.store.program(&wanted(Role::Program), &mut search),
            Kind::Vdso => self.store.program(&wanted(Role::Vdso { is_64: instance == 8 }), &mut search),
            Kind::Kernel => {
                let kernel = self.kernel(recording);
                return (Contents(Found::Kernel(kernel.clone())), kernel.search.clone());
            }
            Kind::Module => {
                let (name, kernel) = (module_name(&path), self.kernel(recording));
                if kernel.list.as_ref().is_some_and(|(list, slide)| *slide == 0 && list.has_module(&name, instance)) {
                    search.found = kernel.list_source.clone();
                    return (Contents(Found::Listed(kernel, name.into(), instance)), search);
                }
                self.store.program(&wanted(Role::Module), &mut search).map(|image| image.slid_by(instance))
            }
            Kind::Generated => return self.load_perf_map(id, instance as u32),
            Kind::KernelSymbol => {
                return (
                    Contents(Found::Function(instance, path.clone())),
                    Search { found: Some(("the recording".into(), Trust::Embedded)), ..search },
                );
            }
            Kind::Special => None,
        };
        (Contents::of_image(image), search)
    }

    fn load_perf_map(&mut self, id: ObjectId, pid: u32) -> (Contents, Search) {
        let (own, search) = self.perf_maps.own(pid, &self.store).clone();
        if own.is_some() {
            self.objects[id.0 as usize].shown_path = format!("/tmp/perf-{pid}.map").as_bytes().into();
        }
        (Contents(Found::Maps(self.perf_maps.with_inherited(pid, &self.store).into())), search)
    }
}
