//! Prints the calling thread's stack, with names.

use std::hint::black_box;

use fpwalk::live::Backtrace;

#[inline(never)]
fn print_stack() {
    println!("{}", Backtrace::capture());
}

#[inline(never)]
fn serve_request() {
    print_stack();
    // Keeps the call above from becoming a jump.
    black_box(());
}

fn main() {
    serve_request();
    black_box(());
}
