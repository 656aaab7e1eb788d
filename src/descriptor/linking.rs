//! What an architecture's ABI adds to ELF.

use super::Code;

pub(crate) struct Linking {
    /// The bits of a symbol's `st_other` that stand for the mode bit of its address.
    pub mode_in_other: u8,
    /// PLT stubs start at multiples of this.
    pub stub_alignment: usize,
    /// A 64-bit relocation holds its symbol in the first four bytes of `r_info`, in either byte order.
    pub split_info: bool,
    pub implicit_got: Option<ImplicitGot>,
    /// For a PLT stub that finds its slot from the GOT's address in a register: the slot's distance from there.
    pub offset_in_got: fn(&Code<'_>, u64) -> Option<i32>,
    /// An unwind table's section, and the type of the program header that also locates it.
    pub table_segment: Option<(&'static str, u32)>,
    /// The ELF machines of the programs that a kernel of this architecture runs.
    pub machines: &'static [u16],
    /// What Go keeps sp aligned to, where that is more than a pointer.
    pub go_stack_alignment: Option<u8>,
}

/// GOT slots that are bound without relocations, described by these dynamic tags.
pub(crate) struct ImplicitGot {
    pub local_count_tag: u32,
    pub first_symbol_tag: u32,
    pub symbol_count_tag: u32,
    /// The size of a stub that binds such a slot on its first call.
    pub stub_size: u64,
    /// For an indirect call, the offset in the GOT that its target was loaded from.
    pub offset_of_callee: fn(&Code<'_>, u64) -> Option<i32>,
}

impl Linking {
    pub const PLAIN: Self = Self {
        mode_in_other: 0,
        stub_alignment: 4,
        split_info: false,
        implicit_got: None,
        offset_in_got: |_, _| None,
        table_segment: None,
        machines: &[],
        go_stack_alignment: None,
    };
}
