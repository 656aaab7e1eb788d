//! The own thread, in a build for 32-bit Arm: the register loader, and the layout of `ucontext_t`.

use crate::descriptor::Native;

cfg_select! {
    all(feature = "live", target_os = "linux", target_arch = "arm") => {
        crate::descriptor::assemble_regs_load!("arm");

        /// `uc_mcontext.arm_r0`, which the other registers follow, and `uc_mcontext.arm_cpsr`.
        const R0: usize = 32;
        const CPSR: usize = R0 + 4 * 16;

        fn context_offset(number: usize) -> Option<usize> {
            Some(R0 + 4 * number)
        }

        pub const NATIVE: Option<&Native> = Some(&Native {
            regs_load: fpwalk_regs_load,
            call_on_stack: fpwalk_call_on_stack,
            // lr holds the same address as the pc, and the Thumb bit as well.
            pc_slot: super::regs::LR,
            context_offset,
            context_mode: Some((CPSR, super::signal::CPSR_THUMB_BIT)),
        });
    }
    _ => {
        pub const NATIVE: Option<&Native> = None;
    }
}
