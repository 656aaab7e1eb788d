//! The own thread, in a build for arm64: the register loader, and the layout of `ucontext_t`.

use crate::descriptor::Native;

cfg_select! {
    all(feature = "live", target_os = "linux", target_arch = "aarch64") => {
        crate::descriptor::assemble_regs_load!("arm64");

        /// `uc_mcontext.regs`, which sp and the pc follow, as in perf's order.
        const REGS: usize = 184;

        fn context_offset(number: usize) -> Option<usize> {
            Some(REGS + 8 * number)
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
