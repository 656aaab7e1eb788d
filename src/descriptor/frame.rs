//! The frames that an ABI or the kernel lays out in a fixed way.

/// A frame record: the saved frame pointer and return address, at fixed offsets from the frame pointer.
///
/// In a back chain the frame pointer is sp itself, and the return address lies at its offset from the caller's sp.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Record {
    pub pointer: u8,
    pub saved_pointer: i32,
    /// `None` for the short record of a leaf, which keeps its return address in the link register.
    pub return_address: Option<i32>,
    /// The offset of the CFA, where the ABI fixes it.
    pub cfa: Option<i32>,
    /// Whether the kernel's walker for user stacks reads this layout.
    pub kernel_follows: bool,
}

/// How the kernel's walker builds a user chain.
#[derive(Debug)]
pub(crate) struct KernelChain {
    /// The record that it follows; `None` if it has no walker.
    pub record: Option<&'static Record>,
    pub link: LinkInChain,
    /// The records that the kernel itself pushes for a signal handler.
    pub signal_records: usize,
    pub without_pc: WithoutPc,
}

/// Whether the entry after the pc is the link register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LinkInChain {
    Absent,
    /// It takes the place of the first record's return address.
    ReplacesFirst,
    /// It comes before the first record's return address.
    Inserted,
}

/// What it means when the kernel part of a chain does not start with the sampled pc.
#[derive(Clone, Copy, Debug)]
pub(crate) enum WithoutPc {
    /// The hardware gave a more precise pc than that of the registers from which the chain starts.
    Skid,
    /// The walker left the pc out.
    FirstFrameLost,
    /// The walker listed every word on the stack that points into the kernel's code, stale ones too.
    StackScan,
}

/// Where the kernel saves the interrupted registers, as offsets from sp at the trampoline.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct SignalFrame {
    pub pc: u16,
    /// Register numbers with their offsets.
    pub registers: &'static [(u8, u16)],
    /// The status register's offset, and its bit that gives the pc's mode.
    pub mode: Option<(u16, u8)>,
}
