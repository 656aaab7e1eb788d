//! The glue between this build's processor and the walker: asm/*/regs_load.S and the kernel's `ucontext_t`.

use core::ffi::c_void;

use crate::{ByteOrder, Registers, Target};

const ORDER: ByteOrder = if cfg!(target_endian = "big") { ByteOrder::Big } else { ByteOrder::Little };
const WORD: usize = size_of::<usize>();

/// Assembles a register loader. rustc takes its preprocessor lines for comments, so the constants are set here.
#[allow(unused_macros)]
macro_rules! assemble {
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
            include_str!(concat!("../../asm/", $folder, "/regs_load.S")),
            options(raw $(, $option)?),
        );

        unsafe extern "C" {
            fn fpwalk_regs_load(slots: *mut u64);
        }
    };
}

// Each arm gives the target's name, and where `ucontext_t` keeps the word of each of perf's registers.
cfg_select! {
    all(target_os = "linux", any(target_arch = "riscv64", target_arch = "riscv32")) => {
        assemble!("riscv");
        const NAME: &str = if WORD == 8 { "riscv64" } else { "riscv32" };
        fn context_offset(number: usize) -> Option<usize> {
            Some(if WORD == 8 { 176 } else { 160 } + WORD * number)
        }
    }
    all(target_os = "linux", target_arch = "aarch64", target_pointer_width = "64") => {
        assemble!("arm64");
        const NAME: &str = "arm64";
        fn context_offset(number: usize) -> Option<usize> {
            Some(184 + WORD * number)
        }
    }
    all(target_os = "linux", any(target_arch = "mips", target_arch = "mips64")) => {
        assemble!("mips");
        const NAME: &str = if WORD == 8 { "mips-n64" } else { "mips-o32" };
        fn context_offset(number: usize) -> Option<usize> {
            let pc = if WORD == 8 { 616 } else { 32 };
            // The slots have 64 bits on o32 too.
            let low_half = if ORDER == ByteOrder::Big { 8 - WORD } else { 0 };
            Some(if number == 0 { pc } else { 40 + 8 * number } + low_half)
        }
    }
    all(target_os = "linux", target_arch = "arm") => {
        assemble!("arm");
        const NAME: &str = "arm";
        fn context_offset(number: usize) -> Option<usize> {
            Some(32 + WORD * number)
        }
    }
    all(target_os = "linux", target_arch = "x86_64", target_pointer_width = "64") => {
        assemble!("x86_64", att_syntax);
        const NAME: &str = "x86_64";
        fn context_offset(number: usize) -> Option<usize> {
            let index = match number {
                0..9 => [13, 11, 14, 12, 9, 8, 10, 15, 16][number],
                9..16 => return None,
                _ => number - 16,
            };
            Some(40 + WORD * index)
        }
    }
    _ => {
        const NAME: &str = "";
        unsafe fn fpwalk_regs_load(_: *mut u64) {}
        fn context_offset(_: usize) -> Option<usize> {
            None
        }
    }
}

/// The target that this code runs on, if fpwalk can walk its own threads there.
pub fn target() -> Option<Target> {
    Target::all().find(|target| target.name() == NAME && target.order() == ORDER)
}

/// Where the program started, with its Thumb bit.
pub(super) fn entry_point() -> u64 {
    cfg_select! {
        // SAFETY: it only reads the auxiliary vector.
        target_os = "linux" => (unsafe { libc::getauxval(libc::AT_ENTRY) }) as usize as u64,
        _ => 0,
    }
}

#[inline(always)]
pub(crate) fn raw_registers() -> [u64; 33] {
    let mut slots = [0; 33];
    // SAFETY: no loader writes more than arm64's 33 slots.
    unsafe { fpwalk_regs_load(slots.as_mut_ptr()) };
    slots
}

/// The registers of the calling function, with the pc at this call.
#[inline(always)]
pub fn registers() -> Registers {
    from_slots(&raw_registers())
}

#[inline(never)]
fn from_slots(slots: &[u64]) -> Registers {
    // On arm, lr holds the same address as the pc, and the Thumb bit as well.
    collect(|number| slots.get(if cfg!(target_arch = "arm") { number.min(14) } else { number }).copied())
}

/// The registers of the code that a signal interrupted.
///
/// # Safety
///
/// `context` must point to a `ucontext_t`, such as the third argument of an `SA_SIGINFO` handler.
pub unsafe fn context_registers(context: *const c_void) -> Registers {
    // SAFETY: the offsets are the kernel's, for the structure that the caller vouches for.
    let word = |offset: usize| unsafe { context.byte_add(offset).cast::<usize>().read() } as u64;
    let mut registers = collect(|number| context_offset(number).map(word));
    if cfg!(target_arch = "arm") {
        const PC: usize = 15;
        let [pc, status] = [PC, PC + 1].map(|number| context_offset(number).map_or(0, word));
        registers.set(PC, pc | status >> 5 & 1);
    }
    registers
}

fn collect(value: impl Fn(usize) -> Option<u64>) -> Registers {
    let mut registers = Registers::new();
    for number in 0..target().map_or(0, |target| target.register_names().len()) {
        if let Some(value) = value(number) {
            registers.set(number, value);
        }
    }
    registers
}
