//! MIPS32 and MIPS64 before release 6, as LLVM writes them.

use crate::insn::{ALL, Flow, Insn, Isa, LINK, MEMORY, Registers};

pub static ISA: Isa = Isa {
    describe,
    call: "jal",
    jump: "j",
    ret: "jr $ra",
    transfer_size: 4,
    inside_routine: str::to_owned,
    has_delay_slots: true,
    atomic: [&["ll", "lld"], &["sc", "scd"]],
    before_routines: "\t.text\n\t.p2align 2\n\t.set noreorder\n\t.set nomacro\n\t.set noat",
};

pub const AT: Registers = 1 << 1;
const V0: Registers = 1 << 2;
const SP: Registers = 1 << 29;
const CALLEE_SAVED: Registers = 0xff << 16 | 1 << 30;
/// `$1` to `$15`, `$24` and `$25`.
const CALLER_SAVED: Registers = 0xfffe | 0b11 << 24;
/// `$2` to `$5`.
const RESULTS: Registers = 0b1111 << 2;
const HI_LO: Registers = 1 << 32;
/// The floating-point registers and condition codes, as one.
const FPU: Registers = 1 << 34;

const ARITHMETIC: &str = "addiu addu subu negu move lui and andi or ori xor xori nor not slt slti sltu sltiu sll sllv srl \
    srlv sra srav rotr rotrv ext clz clo seb seh wsbh daddiu daddu dsubu dnegu dsll dsll32 dsllv dsrl dsrl32 dsrlv dsra \
    dsra32 dsrav drotr drotr32 drotrv dext dextm dextu dclz dclo dsbh dshd";
/// These keep all or part of their target.
const MERGES: &str = "movn movz ins dins dinsm dinsu";
const LOADS: &str = "lb lbu lh lhu lw lwu ld";
const PARTIAL_LOADS: &str = "lwl lwr ldl ldr";
const STORES: &str = "sb sh sw sd swl swr sdl sdr";
const PRODUCTS: &str = "mult multu madd maddu msub msubu div divu dmult dmultu ddiv ddivu mthi mtlo";
const BRANCHES: &str = "beq bne beqz bnez bltz blez bgtz bgez bc1t bc1f";
const BARRIERS: &str = "nop sync break teq syscall rdhwr ll lld sc scd";

/// The register in `$4`, `$sp` or `%lo(name)($4)`.
fn register(operand: &str) -> Registers {
    match operand.rsplit_once('$').map_or("", |(_, name)| name.trim_end_matches(')')) {
        "gp" => 1 << 28,
        "sp" => SP,
        "fp" => 1 << 30,
        "ra" => LINK,
        name => name.parse().ok().filter(|number: &u32| *number < 32).map_or(0, |number| 1 << number),
    }
}

fn describe(opcode: &str, operands: &[&str]) -> Option<Insn> {
    let among = |list: &str| list.split(' ').any(|known| known == opcode);
    let first = operands.first().map_or(0, |operand| register(operand));
    let rest = operands.iter().skip(1).fold(0, |set, operand| set | register(operand));
    let (all, target) = (first | rest, operands.last().map(|label| label.to_string()));
    let data = |reads, writes, is_harmless| Insn { reads, writes, is_harmless, ..Insn::default() };
    let transfer = |flow, reads, passes| Insn { flow, reads, passes, ..Insn::default() };
    // LLVM's own convention for local functions passes arguments in nearly all caller-saved registers.
    let call = |flow, reads| Insn {
        writes: LINK,
        clobbers: CALLER_SAVED,
        ..transfer(flow, reads, !(AT | V0 | LINK | CALLEE_SAVED))
    };
    Some(match opcode {
        "jal" => call(Flow::Call(target), 0),
        "jalr" if operands.len() == 1 => call(Flow::Call(None), first),
        "j" | "b" => transfer(Flow::Jump(target?), 0, ALL),
        "jr" => transfer(Flow::Leave, first, if first == LINK { !CALLER_SAVED | RESULTS } else { ALL }),
        "mul" => data(rest, first | HI_LO, false),
        "mfhi" | "mflo" => data(HI_LO, first, true),
        _ if among(BRANCHES) => transfer(Flow::Branch(target?), all | FPU, ALL),
        _ if among(ARITHMETIC) => data(rest, first, first != SP && first != LINK),
        _ if among(MERGES) => data(all, first, true),
        // A signal handler may overwrite what lies below sp, so nothing that touches memory passes a change of sp.
        _ if among(LOADS) => data(rest | MEMORY | SP, first, rest == SP),
        _ if among(PARTIAL_LOADS) => data(all | MEMORY | SP, first, false),
        _ if among(STORES) => data(all | SP, MEMORY, false),
        _ if among(PRODUCTS) => data(all | HI_LO, HI_LO, false),
        _ if among(BARRIERS) || operands.iter().any(|operand| operand.starts_with("$f")) => {
            Insn { is_pinned: true, ..data(all | !LINK, 0, false) }
        }
        _ => return None,
    })
}
