//! What `doctor` and `check` tell the users of an architecture.

pub(crate) struct Remedy {
    /// The gcc and clang flags that give a frame record to every function that makes a call.
    pub frame_flags: &'static str,
    /// What compilers do without them.
    pub frame_default: &'static str,
    /// The flags that make unwind tables which survive stripping.
    pub table_flags: &'static str,
    /// Why the kernel's user chains fail even with frame pointers, where they do.
    pub chain_fault: Option<&'static str>,
    /// The compilers whose leaves keep a short record, and those whose leaves don't.
    pub short_leaves: Option<(&'static str, &'static str)>,
    /// The instructions that sign a return address.
    pub signing: &'static [[u8; 4]],
}

impl Remedy {
    pub(crate) const USUAL: Self = Self {
        frame_flags: "-fno-omit-frame-pointer",
        frame_default: "compilers omit frame pointers when they optimise",
        table_flags: "-fasynchronous-unwind-tables",
        chain_fault: None,
        short_leaves: None,
        signing: &[],
    };
}
