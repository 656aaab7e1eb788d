//! The registers of this process's own threads: from asm/*/regs_load.S, and from the kernel's `ucontext_t`.

use core::ffi::c_void;

use crate::arch::NATIVE;
use crate::descriptor::Native;
use crate::{ByteOrder, Registers, Target};

pub(super) const ORDER: ByteOrder = ByteOrder::NATIVE;

/// The target that this code runs on, if fpwalk can walk its own threads there.
#[inline]
pub fn target() -> Option<Target> {
    NATIVE.map(|arch| Target::new(arch, ORDER, 0))
}

#[inline]
pub(super) fn native() -> Option<&'static Native> {
    NATIVE?.native
}

/// Where the program started, with its Thumb bit.
pub(super) fn entry_point() -> u64 {
    cfg_select! {
        // SAFETY: it only reads the auxiliary vector.
        target_os = "linux" => (unsafe { libc::getauxval(libc::AT_ENTRY) }) as usize as u64,
        _ => 0,
    }
}

/// What the register loader stores, with the pc at this call. The call is behind no branch, or the compiler could move
/// it out of line, and two such pcs would not enclose the code between them.
#[inline(always)]
pub(crate) fn raw_registers() -> [u64; Registers::COUNT] {
    #[inline(never)]
    fn loader() -> unsafe extern "C" fn(*mut u64) {
        extern "C" fn load_none(_: *mut u64) {}
        native().map_or(load_none, |native| native.regs_load)
    }
    let mut slots = [0; Registers::COUNT];
    // SAFETY: a loader writes only the slots of perf's register numbers, and there is one for each of those.
    unsafe { loader()(slots.as_mut_ptr()) };
    slots
}

/// The registers of the calling function, with the pc at this call.
#[inline(always)]
pub fn registers() -> Registers {
    let mut registers = Registers::new();
    if let Some((target, native)) = target().zip(native()) {
        let count = target.register_names().len();
        // SAFETY: as above.
        unsafe { (native.regs_load)(registers.slots_to_fill(count)) };
        registers.set(target.pc_register(), registers.get(native.pc_slot.into()).unwrap_or(0));
    }
    registers
}

/// The registers of the code that a signal interrupted.
///
/// # Safety
///
/// `context` must point to a `ucontext_t`, such as the third argument of an `SA_SIGINFO` handler.
pub unsafe fn context_registers(context: *const c_void) -> Registers {
    // SAFETY: the offsets are the kernel's, for the structure that the caller vouches for.
    let word = |offset: usize| unsafe { context.byte_add(offset).cast::<usize>().read() } as u64;
    collect(|native, number, is_pc| {
        let mode = native.context_mode.filter(|_| is_pc).map_or(0, |(status, mode_bit)| word(status) >> mode_bit & 1);
        Some(word((native.context_offset)(number)?) | mode)
    })
}

/// `value` is given a register's number, and whether that is the pc.
fn collect(value: impl Fn(&Native, usize, bool) -> Option<u64>) -> Registers {
    let mut registers = Registers::new();
    let Some((target, native)) = target().zip(native()) else { return registers };
    for number in 0..target.register_names().len() {
        if let Some(value) = value(native, number, number == target.pc_register()) {
            registers.set(number, value);
        }
    }
    registers
}
