//! The own thread, in a build for riscv: the register loader, and the layout of `ucontext_t`.

use crate::descriptor::Native;

cfg_select! {
    all(feature = "live", target_os = "linux", any(target_arch = "riscv64", target_arch = "riscv32")) => {
        crate::descriptor::assemble_regs_load!("riscv");

        const WORD: usize = size_of::<usize>();
        /// `uc_mcontext`, which starts with the registers in perf's order.
        const MCONTEXT: usize = if WORD == 8 { 176 } else { 160 };

        fn context_offset(number: usize) -> Option<usize> {
            Some(MCONTEXT + WORD * number)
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
