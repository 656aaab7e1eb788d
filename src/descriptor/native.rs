//! What it takes to walk this process's own threads. Only the architecture that fpwalk is built for has it.

/// The glue between this build's processor and the walker.
pub(crate) struct Native {
    /// `fpwalk_regs_load` of asm/NAME/regs_load.S. It stores each register in the slot of its perf number.
    pub regs_load: unsafe extern "C" fn(slots: *mut u64),
    /// `fpwalk_call_on_stack` of asm/NAME/call_on_stack.S. It calls `function` with sp at `top`.
    pub call_on_stack: unsafe extern "C" fn(argument: *mut u8, function: unsafe extern "C" fn(*mut u8), top: *mut u8),
    /// The slot in which the loader leaves the pc together with its mode bit.
    pub pc_slot: u8,
    /// The offset in the kernel's `ucontext_t` of the word that holds a register, by its perf number.
    pub context_offset: fn(usize) -> Option<usize>,
    /// The offset there of the status register, and its bit that gives the pc's mode.
    pub context_mode: Option<(usize, u8)>,
}

/// Assembles asm/FOLDER/regs_load.S and call_on_stack.S into this crate, and declares their functions. rustc takes
/// preprocessor lines for comments, so their constants are set here.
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
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/asm/", $folder, "/call_on_stack.S")),
            options(raw $(, $option)?),
        );

        unsafe extern "C" {
            fn fpwalk_regs_load(slots: *mut u64);
            fn fpwalk_call_on_stack(argument: *mut u8, function: unsafe extern "C" fn(*mut u8), top: *mut u8);
        }
    };
}

#[allow(unused_imports)]
pub(crate) use assemble_regs_load;
