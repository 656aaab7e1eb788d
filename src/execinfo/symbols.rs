//! An address in words, in glibc's format. The names are those that the dynamic linker knows.

use core::ffi::{CStr, c_int};
use core::mem::MaybeUninit;
use core::ptr;

const ET_EXEC: u16 = 2;
const E_TYPE_OFFSET: usize = 16;

fn look_up(address: usize) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the address is only compared, and zeros are a valid Dl_info.
    let info =
        unsafe { (libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr()) != 0).then(|| info.assume_init()) };
    info.filter(|info| !info.dli_fname.is_null())
}

pub(super) fn write_number(number: usize, radix: usize, out: &mut dyn FnMut(&[u8])) {
    if number >= radix {
        write_number(number / radix, radix, out);
    }
    out(&[b"0123456789abcdef"[number % radix % 16]]);
}

/// `FILE(FUNCTION+0xOFFSET)`, the separator, and `[0xADDRESS]`. With no function, the offset is from the file's base.
/// `is_pc` says that the address is known to be no return address.
pub(super) fn describe(address: usize, is_pc: bool, separator: &[u8], out: &mut dyn FnMut(&[u8])) {
    // A Thumb or MIPS16 function's address has its mode bit set, so its first byte would count to the one before.
    let mode_mask = crate::live::target().map_or(0, |target| target.arch.mode_mask as usize);
    if let Some(info) = look_up(address | mode_mask) {
        // Where one function begins as another ends, this may be the return address of that one's last call.
        let is_ambiguous = !is_pc
            && info.dli_saddr.addr() & !mode_mask == address & !mode_mask
            && look_up((address & !mode_mask).wrapping_sub(1)).is_some_and(|before| !before.dli_sname.is_null());
        // SAFETY: the dynamic linker gives strings, and the address of the file's mapped ELF header.
        let (file, function, is_fixed) = unsafe {
            let function = (!info.dli_sname.is_null() && !is_ambiguous).then(|| CStr::from_ptr(info.dli_sname));
            let is_fixed =
                info.dli_fbase.is_null() || info.dli_fbase.byte_add(E_TYPE_OFFSET).cast::<u16>().read() == ET_EXEC;
            (CStr::from_ptr(info.dli_fname), function, is_fixed)
        };
        out(file.to_bytes());
        out(b"(");
        out(function.map_or(b"", CStr::to_bytes));
        // addr2line wants the address itself for a program that is not position-independent.
        if let Some(start) = function.map(|_| info.dli_saddr).or((!is_fixed).then_some(info.dli_fbase)) {
            out(b"+0x");
            write_number(address.wrapping_sub(start.addr() & !mode_mask), 16, out);
        }
        out(b")");
        out(separator);
    }
    out(b"[0x");
    write_number(address, 16, out);
    out(b"]");
}

/// Writes each line with one call, so that the lines of several threads don't mix.
pub(super) struct LineWriter {
    descriptor: c_int,
    buffer: [u8; 512],
    length: usize,
}

impl LineWriter {
    pub fn new(descriptor: c_int) -> Self {
        Self { descriptor, buffer: [0; _], length: 0 }
    }

    pub fn write(&mut self, text: &[u8]) {
        for &byte in text {
            self.buffer[self.length % self.buffer.len()] = byte;
            self.length += 1;
            if byte == b'\n' || self.length == self.buffer.len() {
                // SAFETY: the buffer has that many bytes.
                unsafe { libc::write(self.descriptor, self.buffer.as_ptr().cast(), self.length) };
                self.length = 0;
            }
        }
    }

    pub fn write_frame(&mut self, address: usize, is_pc: bool) {
        describe(address, is_pc, b"", &mut |text| self.write(text));
        self.write(b"\n");
    }
}
