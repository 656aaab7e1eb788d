//! The own thread, in a build for 32-bit powerpc: the register loader, and the layout of `ucontext_t`.

use crate::descriptor::Native;

cfg_select! {
    all(feature = "live", target_os = "linux", target_arch = "powerpc") => {
        crate::descriptor::assemble_regs_load!("powerpc");

        fn context_offset(number: usize) -> Option<usize> {
            Some(usize::from(super::signal::MCONTEXT) + 4 * number)
        }

        pub const NATIVE: Option<&Native> = Some(&Native {
            regs_load: fpwalk_regs_load,
            call_on_stack: fpwalk_call_on_stack,
            pc_slot: super::regs::NIP,
            context_offset,
            context_mode: None,
        });
    }
    _ => {
        pub const NATIVE: Option<&Native> = None;
    }
}
