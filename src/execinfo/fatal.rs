//! Prints the stack of a fatal signal, if the environment asks for that. The process then dies as it would have.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_uint, c_void};
use core::ops::ControlFlow;
use core::ptr;
use core::sync::atomic::{AtomicI32, Ordering};

use libc::{SA_NODEFER, SA_ONSTACK, SA_SIGINFO, SIG_DFL, SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

use super::symbols::{LineWriter, write_number};
use crate::live;

const SIGNALS: [(c_int, &str); 6] = [
    (SIGSEGV, "SIGSEGV"),
    (SIGBUS, "SIGBUS"),
    (SIGILL, "SIGILL"),
    (SIGFPE, "SIGFPE"),
    (SIGTRAP, "SIGTRAP"),
    (SIGABRT, "SIGABRT"),
];
const MAX_FRAMES: usize = 128;
/// `si_code` is positive for a fault, unless it is this: then the kernel gives no address.
const SI_KERNEL: c_int = 0x80;
/// The dynamic linker's lock or a full pipe could keep the process from ever dying.
const MAX_SECONDS: c_uint = 5;
/// For the walk, and for a signal frame with the largest vector registers.
const SIGNAL_STACK_BYTES: usize = 64 << 10;

#[repr(align(16))]
struct SignalStack(UnsafeCell<[u8; SIGNAL_STACK_BYTES]>);

// SAFETY: only the kernel is given its address, for one thread.
unsafe impl Sync for SignalStack {}

static SIGNAL_STACK: SignalStack = SignalStack(UnsafeCell::new([0; _]));
/// 0 until one has come.
static FATAL_SIGNAL: AtomicI32 = AtomicI32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: unsafe extern "C" fn() = install;

unsafe extern "C" fn install() {
    // SAFETY: constructors run one at a time. The pointers are to strings, to a static stack and to a stack_t.
    unsafe {
        let setting = libc::getenv(c"FPWALK_CATCH".as_ptr());
        // A set-user-ID program must not show its addresses to whoever starts it.
        if setting.is_null() || libc::getauxval(libc::AT_SECURE) != 0 || matches!(*setting.cast::<u8>(), 0 | b'0') {
            return;
        }
        let stack = libc::stack_t { ss_sp: SIGNAL_STACK.0.get().cast(), ss_size: SIGNAL_STACK_BYTES, ss_flags: 0 };
        libc::sigaltstack(&raw const stack, ptr::null_mut());
    }
    SIGNALS.iter().for_each(|&(signal, _)| catch(signal));
}

/// C libraries disagree on the layout of `struct sigaction`. So `signal` installs the handler, and the flags are then
/// changed in the kernel's own structure, whose first two words are the handler and the flags in either order.
fn catch(signal: c_int) {
    let handler = report as *const () as usize;
    let mut action = [0_usize; 8];
    let set_size = (libc::SIGRTMAX() as usize).div_ceil(u8::BITS as usize);
    // SAFETY: the array is larger than the kernel's structure, and `report` has the signature for SA_SIGINFO.
    unsafe {
        let earlier = libc::signal(signal, handler);
        if earlier != SIG_DFL || libc::syscall(libc::SYS_rt_sigaction, signal, 0_usize, &raw mut action, set_size) != 0
        {
            libc::signal(signal, earlier);
            return;
        }
        let flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
        // Flags that come first are an int, and flags that come second a long.
        if action[0] == handler {
            action[1] |= flags as usize;
        } else {
            *action.as_mut_ptr().cast::<c_int>() |= flags;
        }
        libc::syscall(libc::SYS_rt_sigaction, signal, &raw const action, 0_usize, set_size);
    }
}

unsafe extern "C" fn report(signal: c_int, info: *const libc::siginfo_t, context: *const c_void) {
    // A second thread that crashes lets the first finish. A crash in here ends when the alarm comes.
    if FATAL_SIGNAL.compare_exchange(0, signal, Ordering::Relaxed, Ordering::Relaxed).is_err() {
        // SAFETY: it only sleeps.
        unsafe { libc::sleep(MAX_SECONDS) };
        return die(signal);
    }
    // SAFETY: the kernel has passed these pointers, and the handler has the signature for `signal`.
    let (code, address, registers, pid) = unsafe {
        libc::signal(SIGALRM, die as *const () as usize);
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::alarm(MAX_SECONDS);
        ((*info).si_code, (*info).si_addr().addr(), live::context_registers(context), libc::getpid())
    };
    let mut out = LineWriter::new(libc::STDERR_FILENO);
    out.write(b"fpwalk: process ");
    write_number(pid as usize, 10, &mut |text| out.write(text));
    out.write(b" was killed by ");
    SIGNALS.iter().filter(|&&(number, _)| number == signal).for_each(|(_, name)| out.write(name.as_bytes()));
    let is_fault = (1..SI_KERNEL).contains(&code);
    if is_fault {
        out.write(b" at address 0x");
        write_number(address, 16, &mut |text| out.write(text));
    }
    out.write(b"\n");
    let mut frames = 0;
    // SAFETY: the registers are those of the interrupted frame, which has not returned.
    let stop = unsafe {
        live::walk(&registers, |frame| {
            out.write_frame(frame.address as usize, frame.lookup_address == frame.address);
            frames += 1;
            if frames < MAX_FRAMES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    };
    if frames == MAX_FRAMES {
        out.write(b"...\n");
    } else if !stop.is_complete() {
        [b"stop: ", stop.name().as_bytes(), b"\n"].iter().for_each(|text| out.write(text));
    }
    // The instruction faults again, so that a core shows the fault itself and not this handler. A trap does not repeat.
    if is_fault && signal != SIGTRAP {
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(signal, SIG_DFL) };
    } else {
        die(signal);
    }
}

extern "C" fn die(_: c_int) {
    let signal = FATAL_SIGNAL.load(Ordering::Relaxed);
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        libc::signal(signal, SIG_DFL);
        libc::raise(signal);
    }
}
