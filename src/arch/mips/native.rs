//! The own thread, in a build for mips: the register loader, and the layout of `ucontext_t`.

use crate::descriptor::Native;

cfg_select! {
    all(feature = "live", target_os = "linux", any(target_arch = "mips", target_arch = "mips64")) => {
        crate::descriptor::assemble_regs_load!("mips");

        const WORD: usize = size_of::<usize>();
        /// `uc_mcontext.sc_regs` and `uc_mcontext.sc_pc`.
        const SC_REGS: usize = 40;
        const SC_PC: usize = if WORD == 8 { 616 } else { 32 };
        /// The slots have 64 bits on o32 too.
        const LOW_HALF: usize = if cfg!(target_endian = "big") { 8 - WORD } else { 0 };

        fn context_offset(number: usize) -> Option<usize> {
            Some(if number == super::regs::PC.into() { SC_PC } else { SC_REGS + 8 * number } + LOW_HALF)
        }

        pub const NATIVE: Option<&Native> = Some(&Native {
            regs_load: fpwalk_regs_load,
            call_on_stack: fpwalk_call_on_stack,
            pc_slot: super::regs::PC,
            context_offset,
            context_mode: None,
        });
    }
    _ => {
        pub const NATIVE: Option<&Native> = None;
    }
}
