//! Why a stack ends.

use core::fmt;

macro_rules! stops {
    ($($variant:ident $name:literal $text:literal,)*) => {
        /// Why a stack ends. Every frame before the stop passed all checks.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Stop {
            $(#[doc = concat!("The stack ends because ", $text, ".")] $variant,)*
        }

        impl Stop {
            /// A short, stable name, such as `stack-ended`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The reason in words.
            pub fn describe(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

stops! {
    Root "root" "it reached the thread's root",
    NotRecorded "not-recorded" "the sample holds neither a user chain nor stack bytes",
    UnknownArchitecture "unknown-architecture" "fpwalk has no descriptor for the architecture",
    StackEnded "stack-ended" "the next frame lies beyond the stack bytes that were saved",
    OutsideStack "outside-stack" "the frame pointer is outside the stack",
    Misaligned "misaligned" "the frame pointer is misaligned",
    Descending "descending" "the frame pointer goes down the stack",
    Cycle "cycle" "the frame records form a cycle",
    CrossesKernel "crosses-kernel" "the frame pointer crosses the boundary between user and kernel memory",
    NullFrame "null-frame" "a frame pointer or return address is zero short of any known root",
    NotCode "not-code" "the address is not in executable memory",
    NotAfterCall "not-after-call" "the return address does not follow a call instruction",
    Trampoline "trampoline" "a tracer's trampoline or an exception in flight has replaced the return address",
    TooDeep "too-deep" "it has too many frames",
    MissingCode "missing-code" "the function's file was not found",
    UnknownEncoding "unknown-encoding" "the function uses an instruction encoding that fpwalk does not read",
    UnknownLayout "unknown-layout" "neither the code nor a table gives the function's frame layout",
    UnknownRegister "unknown-register" "a register that the step needs was not saved",
    NoFrameRecord "no-frame-record" "a function keeps no frame record that the kernel can follow",
    ShortLeafRecord "short-leaf-record" "the kernel lost its way in a leaf's short frame record",
    ChainEnded "chain-ended" "the kernel's chain ends short of the root",
    ChainLimit "chain-limit" "the kernel's chain was cut at its depth limit",
    Cancelled "cancelled" "the caller ended the walk",
    StackUnreadable "stack-unreadable" "the kernel's copy of the stack ends at a page that was never touched or is swapped out",
    SwitchedStack "switched-stack" "the function has moved to another stack, as Go's runtime does",
}

impl Stop {
    /// Whether the stack reaches its thread's root: the entry point, `main` or libc's start routine.
    pub fn is_complete(self) -> bool {
        self == Self::Root
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.describe())
    }
}
