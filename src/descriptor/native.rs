//! What it takes to walk this process's own threads. Only the architecture that fpwalk is built for has it.

/// The glue between this build's processor and the walker.
pub(crate) struct Native {
    /// `fpwalk_regs_load` of asm/NAME/regs_load.S. It stores each register in the slot of its perf number.
    pub regs_load: unsafe extern "C" fn(slots: *mut u64),
    /// The slot in which the loader leaves the pc together with its mode bit.
    pub pc_slot: u8,
    /// The offset in the kernel's `ucontext_t` of the word that holds a register, by its perf number.
    pub context_offset: fn(usize) -> Option<usize>,
    /// The offset there of the status register, and its bit that gives the pc's mode.
    pub context_mode: Option<(usize, u8)>,
}

/// Assembles asm/FOLDER/regs_load.S into this crate, and declares its function. rustc takes the file's preprocessor
/// lines for comments, so their constants are set here.
#[allow(unused_macros)]
macro_rules! assemble_regs_load {
    ($folder:literal $(, $option:ident)?) => {
        core::arch::global_asm!(
            cfg_select! {
                target_pointer_width = "64" => "FPWALK_REGISTER_BYTES = 8",
                _ => "FPWALK_REGISTER_BYTES = 4",
            },
            cfg_select! {
                target_endian = "big" => "FPWALK_LOW_HALF = 4",
                _ => "FPWALK_LOW_HALF = 0",
            },
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/asm/", $folder, "/regs_load.S")),
            options(raw $(, $option)?),
        );

        unsafe extern "C" {
            fn fpwalk_regs_load(slots: *mut u64);
        }
    };
}

#[allow(unused_imports)]
pub(crate) use assemble_regs_load;
