//! What to tell the user.

use crate::descriptor::Remedy;

pub const REMEDY: Remedy = Remedy {
    frame_default: "arm64 compilers keep frame pointers unless they are given -fomit-frame-pointer",
    // paciasp and pacibsp, which are little-endian in either byte order.
    signing: &[0xd503_233f_u32.to_le_bytes(), 0xd503_237f_u32.to_le_bytes()],
    ..Remedy::USUAL
};
