//! The libraries that were loaded with the program, which no `dlclose` unloads.
//!
//! The dynamic linker lists them for debuggers. It puts itself among them, and whatever `dlopen` loads at the end. So the
//! list never changes up to its own entry, and a signal handler may read that far without a lock.

use core::ffi::{c_char, c_int};
use core::ptr::with_exposed_provenance;

#[cfg(target_pointer_width = "32")]
use libc::Elf32_Phdr as ProgramHeader;
#[cfg(target_pointer_width = "64")]
use libc::Elf64_Phdr as ProgramHeader;

const DT_NULL: usize = 0;
const DT_DEBUG: usize = 21;

/// The start of link.h's `struct r_debug`.
#[repr(C)]
struct DebugInfo {
    version: c_int,
    first: *const LinkMap,
}

/// The start of its `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic_section: usize,
    next: *const LinkMap,
}

fn auxiliary_value(kind: libc::c_ulong) -> usize {
    // SAFETY: it only reads the auxiliary vector.
    unsafe { libc::getauxval(kind) as usize }
}

/// A static program has none, and neither has one whose dynamic section is read-only.
fn first_object() -> Option<*const LinkMap> {
    let table = auxiliary_value(libc::AT_PHDR);
    let headers = (0..auxiliary_value(libc::AT_PHNUM)).map(|index| {
        // SAFETY: the kernel has said that so many program headers are mapped there.
        unsafe { with_exposed_provenance::<ProgramHeader>(table).add(index).read() }
    });
    let address_of = |kind| headers.clone().find(|header| header.p_type == kind).map(|header| header.p_vaddr as usize);
    let section = table.wrapping_sub(address_of(libc::PT_PHDR)?).wrapping_add(address_of(libc::PT_DYNAMIC)?);
    // SAFETY: the program's dynamic section is mapped, and no entry is read after DT_NULL.
    let entries = (0..).map(|index| unsafe { with_exposed_provenance::<[usize; 2]>(section).add(index).read() });
    let [_, info] = entries.take_while(|&[tag, _]| tag != DT_NULL).find(|&[tag, _]| tag == DT_DEBUG)?;
    // SAFETY: it is 0, or the address of the dynamic linker's own structure.
    (info != 0).then(|| unsafe { (*with_exposed_provenance::<DebugInfo>(info)).first })
}

/// Whether the library whose dynamic section is at this address is known to have come with the program.
pub(super) fn came_with_program(dynamic_section: u64) -> bool {
    let linker = auxiliary_value(libc::AT_BASE);
    let (mut object, mut is_listed) = ((linker != 0).then(first_object).flatten().unwrap_or_default(), false);
    while !object.is_null() {
        // SAFETY: no entry up to the dynamic linker's is ever freed, and only that one's `next` ever changes.
        unsafe {
            is_listed |= (*object).dynamic_section as u64 == dynamic_section;
            if (*object).bias == linker {
                return is_listed;
            }
            object = (*object).next;
        }
    }
    false
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use core::ffi::CStr;

    use super::*;

    fn dynamic_section_of(name: &CStr, flags: c_int) -> u64 {
        let mut object = core::ptr::null::<LinkMap>();
        // SAFETY: the name ends in a NUL, the request stores one pointer, and the library is never closed.
        unsafe {
            let library = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flags);
            assert!(!library.is_null(), "{name:?}");
            assert_eq!(libc::dlinfo(library, libc::RTLD_DI_LINKMAP, (&raw mut object).cast()), 0);
            (*object).dynamic_section as u64
        }
    }

    #[test]
    fn a_linked_library_came_with_the_program_and_an_opened_one_did_not() {
        assert!(!came_with_program(dynamic_section_of(c"libresolv.so.2", 0)));
        assert!(came_with_program(dynamic_section_of(c"libgcc_s.so.1", libc::RTLD_NOLOAD)));
    }
}
