//! The own thread, in a build for i386: the register loader, and the layout of `ucontext_t`.

use crate::descriptor::Native;

cfg_select! {
    all(feature = "live", target_os = "linux", target_arch = "x86") => {
        crate::descriptor::assemble_regs_load!("i386", att_syntax);

        /// `uc_mcontext.gregs`, which starts with gs, fs, es and ds.
        const GREGS: usize = 20;
        /// The indexes there of perf's first registers: ax, bx, cx, dx, si, di, bp, sp and ip.
        const INDEXES: [usize; 9] = [11, 8, 10, 9, 5, 4, 6, 7, 14];

        pub const NATIVE: Option<&Native> = Some(&Native {
            regs_load: fpwalk_regs_load,
            call_on_stack: fpwalk_call_on_stack,
            pc_slot: super::regs::IP,
            context_offset: |number| Some(GREGS + 4 * INDEXES.get(number)?),
            context_mode: None,
        });
    }
    _ => {
        pub const NATIVE: Option<&Native> = None;
    }
}
