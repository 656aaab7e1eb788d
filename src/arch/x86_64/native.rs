//! The own thread, in a build for x86-64: the register loader, and the layout of `ucontext_t`.

use crate::descriptor::Native;

cfg_select! {
    all(feature = "live", target_os = "linux", target_arch = "x86_64", target_pointer_width = "64") => {
        crate::descriptor::assemble_regs_load!("x86_64", att_syntax);

        /// `uc_mcontext.gregs`, which starts with r8 to r15.
        const GREGS: usize = 40;
        /// The indexes there of perf's first registers: ax, bx, cx, dx, si, di, bp, sp and ip.
        const INDEXES: [usize; 9] = [13, 11, 14, 12, 9, 8, 10, 15, 16];
        const PERF_REG_X86_R8: usize = 16;

        fn context_offset(number: usize) -> Option<usize> {
            Some(GREGS + 8 * INDEXES.get(number).copied().or(number.checked_sub(PERF_REG_X86_R8))?)
        }

        pub const NATIVE: Option<&Native> = Some(&Native {
            regs_load: fpwalk_regs_load,
            call_on_stack: fpwalk_call_on_stack,
            pc_slot: super::regs::IP,
            context_offset,
            context_mode: None,
        });
    }
    _ => {
        pub const NATIVE: Option<&Native> = None;
    }
}
