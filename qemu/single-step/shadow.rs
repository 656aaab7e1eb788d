//! The true call stack, kept from how registers change. Calls and returns are not decoded.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::Result;
use crate::guest::{ARM_HELPERS, Guest, State};
use crate::machine::Machine;

/// The longest instruction of x86-64; elsewhere a call and its delay slot take 8 bytes at most.
const LONGEST_PUSHING_CALL: u64 = 15;
const LONGEST_LINKING_CALL: u64 = 8;
const DATA_AT_ENTRY: u64 = 32;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Call,
    Millicode,
    /// One of libgcc's Thumb-1 switch helpers, which returns to a case. It ends at this address.
    Switch(u64),
    /// A call within one function, whose target may return to the call or from the function, as in libgcc's arm code.
    Local,
    /// A signal stopped the code here.
    Interrupted,
    /// A handler returns here, to the code that ends the signal.
    Trampoline,
}

#[derive(Clone, Copy)]
pub struct ShadowFrame {
    kind: Kind,
    /// Where the program will go on, and with what sp.
    pub pc: u64,
    pub sp: u64,
}

pub struct Shadow {
    machine: &'static Machine,
    /// Outermost first.
    pub frames: Vec<ShadowFrame>,
    /// A call that runs twice in a row leaves its link register as it was, so calls are remembered.
    known_calls: HashSet<u64>,
    /// By return address and sp: how many frames there were after such a call last returned. `setjmp` returns again.
    returns: HashMap<(u64, u64), usize>,
    function_starts: HashSet<u64>,
    functions: Vec<(Range<u64>, String)>,
}

impl Shadow {
    pub fn new(machine: &'static Machine, functions: Vec<(Range<u64>, String)>) -> Shadow {
        let function_starts = functions.iter().map(|function| function.0.start).collect();
        Shadow {
            machine,
            frames: Vec::new(),
            known_calls: HashSet::new(),
            returns: HashMap::new(),
            function_starts,
            functions,
        }
    }

    /// Follows one step of the program.
    pub fn follow(&mut self, before: &State, after: &State, guest: &Guest) -> Result<()> {
        if let Some(frame) = self.call(before, after, guest)?.and_then(|frame| self.on_arm(frame, after)) {
            self.known_calls.insert(before.pc);
            self.frames.push(frame);
        } else if let Some(top) = self.frames.last() {
            let jumped = !(before.pc..=before.pc + LONGEST_PUSHING_CALL).contains(&after.pc);
            let has_switched = matches!(top.kind, Kind::Switch(end) if !(before.pc..end).contains(&after.pc));
            if has_switched || after.pc == top.pc && (after.sp == top.sp || top.kind == Kind::Millicode) {
                self.frames.pop();
                self.returns.insert((after.pc, after.sp), self.frames.len());
            } else if jumped && self.is_abandoned(after) {
                // On i386, pushed arguments can leave that sp below that of a later call from the same function.
                self.frames.truncate(self.returns.get(&(after.pc, after.sp)).copied().unwrap_or(usize::MAX));
                self.frames.retain(|frame| frame.sp > after.sp);
            }
        }
        Ok(())
    }

    /// Thumb-1 code also uses `bl` for a switch, and for a jump within a long function.
    fn on_arm(&self, frame: ShadowFrame, after: &State) -> Option<ShadowFrame> {
        if self.machine.qemu != "arm" {
            return Some(frame);
        }
        let is_thumb1 = self.machine.name == "thumb1" && after.registers[self.machine.family.link?] & 1 == 1;
        let kind = match self.functions.iter().find(|function| function.0.contains(&after.pc)) {
            Some((range, name)) if name.starts_with("__gnu_thumb1_case") => Kind::Switch(range.end),
            Some((range, _)) if range.start == after.pc || !range.contains(&(frame.pc - 1)) => frame.kind,
            Some(_) if is_thumb1 => return None,
            Some(_) => Kind::Local,
            None => frame.kind,
        };
        Some(ShadowFrame { kind, ..frame })
    }

    /// Whether a call within the innermost function is under way. Its stack is true with that frame and without it.
    pub fn is_ambiguous(&self) -> bool {
        self.frames.last().is_some_and(|top| top.kind == Kind::Local)
    }

    /// Whether longjmp or a throw has moved sp above live frames and not jumped yet. No stack is true then.
    pub fn is_abandoned(&self, state: &State) -> bool {
        self.frames.last().is_some_and(|top| state.sp > top.sp && top.kind != Kind::Interrupted)
    }

    pub fn enter_handler(&mut self, interrupted: &State, handler: &State, guest: &Guest) -> Result<()> {
        let (pc, sp) = match self.machine.family.link {
            Some(link) => (self.address_in(handler, link), handler.sp),
            None => (guest.read_pointer(handler.sp)?, handler.sp + self.machine.pointer_bytes as u64),
        };
        self.frames.push(ShadowFrame { kind: Kind::Interrupted, pc: interrupted.pc, sp: interrupted.sp });
        self.frames.push(ShadowFrame { kind: Kind::Trampoline, pc, sp });
        Ok(())
    }

    fn address_in(&self, state: &State, register: usize) -> u64 {
        state.registers[register] & self.machine.address_mask() & !self.machine.family.mode_bit
    }

    /// A call jumps away and leaves the address that follows it in a link register or on the stack.
    fn call(&self, before: &State, after: &State, guest: &Guest) -> Result<Option<ShadowFrame>> {
        let family = self.machine.family;
        let calls = |next: u64, longest: u64| {
            // A call to the next instruction only fetches the pc, unless a function starts there.
            // musl's mips entry point does so across a few words of data.
            let data = if family.has_delay_slots && self.frames.is_empty() { DATA_AT_ENTRY } else { 0 };
            let stays = (before.pc..=next + data).contains(&after.pc) && !self.function_starts.contains(&after.pc);
            (before.pc + 1..=before.pc + longest).contains(&next) && !stays
        };
        let Some(link) = family.link else {
            let has_pushed = after.sp + self.machine.pointer_bytes as u64 == before.sp;
            let pushed = has_pushed.then(|| guest.read_pointer(after.sp)).transpose()?;
            let next = pushed.filter(|&next| calls(next, LONGEST_PUSHING_CALL));
            return Ok(next.map(|pc| ShadowFrame { kind: Kind::Call, pc, sp: before.sp }));
        };
        let is_stub_jump = |top: &ShadowFrame| {
            top.sp == after.sp && family.stub_link.is_some_and(|saved| self.address_in(after, saved) == top.pc)
        };
        if self.frames.last().is_some_and(is_stub_jump) {
            return Ok(None);
        }
        let links = [(Some(link), Kind::Call), (family.millicode_link, Kind::Millicode)];
        Ok(links.into_iter().find_map(|(register, kind)| {
            let pc = self.address_in(after, register?);
            let is_set = pc != self.address_in(before, register?) || self.known_calls.contains(&before.pc);
            // Code that calls one of the kernel's helpers sets lr with an instruction of its own.
            let is_set = is_set || (self.machine.qemu == "arm" && after.pc >= ARM_HELPERS);
            (is_set && calls(pc, LONGEST_LINKING_CALL)).then_some(ShadowFrame { kind, pc, sp: after.sp })
        }))
    }
}
