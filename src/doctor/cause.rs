//! The causes that `doctor` tells apart.

/// Where a cause lies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// Each file has its own finding, since each needs its own remedy.
    File,
    Recording,
}

macro_rules! causes {
    ($($variant:ident $name:literal $scope:ident,)*) => {
        /// Among findings with equally many samples, the order here decides.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Cause {
            $($variant,)*
        }

        impl Cause {
            /// A stable name.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(super) fn lies_in_file(self) -> bool {
                Scope::File == match self {
                    $(Self::$variant => Scope::$scope,)*
                }
            }
        }
    };
}

causes! {
    LittleCpuTime "little-cpu-time" Recording,
    LostSamples "lost-samples" Recording,
    NoStacks "no-stacks" Recording,
    UnknownArchitecture "unknown-architecture" Recording,
    KernelCannotWalk "kernel-cannot-walk" Recording,
    MissingFile "missing-file" File,
    NoFrameRecord "no-frame-record" File,
    ShortLeafRecord "short-leaf-record" File,
    LostCaller "lost-caller" Recording,
    BrokenChain "broken-chain" Recording,
    ChainLimit "chain-limit" Recording,
    SmallStackDump "small-stack-dump" Recording,
    UntouchedStackPage "untouched-stack-page" Recording,
    GeneratedCode "generated-code" Recording,
    UnknownLayout "unknown-layout" File,
    UnknownEncoding "unknown-encoding" File,
    UnknownRegister "unknown-register" File,
    BadStack "bad-stack" File,
    SwitchedStack "switched-stack" Recording,
    TooDeep "too-deep" Recording,
    ExceptionInFlight "exception-in-flight" Recording,
    Trampoline "trampoline" Recording,
    KernelStack "kernel-stack" Recording,
    Unmapped "unmapped" Recording,
    NoSymbols "no-symbols" File,
    Unverified "unverified" Recording,
}
