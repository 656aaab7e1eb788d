//! What ptrace, /proc and core files say about a thread.

use crate::descriptor::{Ptrace, Table};

pub const PTRACE: Ptrace = Ptrace {
    slot_size: 8,
    // `user_pt_regs` is in perf's order.
    slot_of: |register| Some(register.into()),
    arguments: &[0, 1, 2, 3, 4, 5],
    result: 0,
    system_calls: SYSTEM_CALLS,
    ..Ptrace::GENERIC
};

const SYSTEM_CALLS: Table = Table("\
    4=io_getevents 22=epoll_pwait 25=fcntl 29=ioctl 32=flock 34=mkdirat 35=unlinkat 38=renameat 39=umount2 40=mount \
    43=statfs 46=ftruncate 47=fallocate 56=openat 57=close 61=getdents64 63=read 64=write 65=readv 66=writev \
    67=pread64 68=pwrite64 69=preadv 70=pwritev 71=sendfile 72=pselect6 73=ppoll 75=vmsplice 76=splice 77=tee \
    79=newfstatat 80=fstat 81=sync 82=fsync 83=fdatasync 84=sync_file_range 94=exit_group 95=waitid 98=futex \
    101=nanosleep 115=clock_nanosleep 116=syslog 124=sched_yield 128=restart_syscall 129=kill 130=tkill 131=tgkill \
    133=rt_sigsuspend 137=rt_sigtimedwait 182=mq_timedsend 183=mq_timedreceive 188=msgrcv 189=msgsnd 192=semtimedop \
    193=semop 202=accept 203=connect 206=sendto 207=recvfrom 211=sendmsg 212=recvmsg 215=munmap 220=clone 221=execve \
    222=mmap 226=mprotect 227=msync 233=madvise 242=accept4 243=recvmmsg 260=wait4 267=syncfs 269=sendmmsg \
    276=renameat2 278=getrandom 285=copy_file_range 286=preadv2 287=pwritev2 291=statx 292=io_pgetevents \
    426=io_uring_enter 435=clone3 437=openat2 441=epoll_pwait2 449=futex_waitv");
