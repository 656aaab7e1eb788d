//! Prints the stack of a crash from a signal handler, without allocating.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::io::Write;
use std::ops::ControlFlow;

use fpwalk::live;

/// `eprintln!` takes a lock, which a signal handler must not.
fn print(text: std::fmt::Arguments<'_>) {
    let mut line = std::io::Cursor::new([0; 64]);
    let _ = writeln!(line, "{text}");
    // SAFETY: the buffer holds that many bytes.
    unsafe { libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize) };
}

extern "C" fn on_crash(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel supplies the context, and no other thread unmaps code.
    unsafe {
        let stop = live::walk(&live::context_registers(context), |frame| {
            print(format_args!("{:#x} {}", frame.lookup_address, frame.origin.name()));
            ControlFlow::Continue(())
        });
        print(format_args!("stop: {}", stop.name()));
        libc::_exit(128 + signal);
    }
}

fn install_crash_handler() {
    let room = vec![0u8; live::STACK_BYTES + 32 * 1024].leak();
    let stack = libc::stack_t { ss_sp: room.as_mut_ptr().cast(), ss_flags: 0, ss_size: room.len() };
    // SAFETY: the stack lives for good, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_crash as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND;
        libc::sigaltstack(&stack, std::ptr::null_mut());
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
    }
}

#[inline(never)]
fn read_setting() -> u8 {
    // SAFETY: none. This is the crash.
    unsafe { black_box(std::ptr::dangling::<u8>()).read_volatile() }
}

#[inline(never)]
fn load_settings() -> u8 {
    black_box(read_setting())
}

fn main() {
    install_crash_handler();
    // The program is loaded at a random address. With this one, its symbol table can name the frames.
    eprintln!("main: {:p}", main as fn());
    black_box(load_settings());
}
