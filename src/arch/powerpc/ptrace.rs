//! What ptrace, /proc and core files say about a thread.

use crate::descriptor::{Ptrace, Table};

pub const PTRACE: Ptrace = Ptrace {
    slot_size: 4,
    // `pt_regs` is in perf's order.
    slot_of: |register| Some(register.into()),
    arguments: &[3, 4, 5, 6, 7, 8],
    result: 3,
    negates_errors: false,
    system_calls: SYSTEM_CALLS,
    ..Ptrace::GENERIC
};

const SYSTEM_CALLS: Table = Table("\
    0=restart_syscall 2=fork 3=read 4=write 5=open 6=close 7=waitpid 8=creat 10=unlink 11=execve 21=mount 29=pause \
    36=sync 37=kill 38=rename 39=mkdir 52=umount2 54=ioctl 55=fcntl 72=sigsuspend 82=select 90=mmap 91=munmap \
    93=ftruncate 99=statfs 102=socketcall 103=syslog 106=stat 107=lstat 108=fstat 114=wait4 117=ipc 118=fsync \
    120=clone 125=mprotect 142=_newselect 143=flock 144=msync 145=readv 146=writev 148=fdatasync 158=sched_yield \
    162=nanosleep 167=poll 176=rt_sigtimedwait 178=rt_sigsuspend 179=pread64 180=pwrite64 186=sendfile 189=vfork \
    192=mmap2 194=ftruncate64 195=stat64 196=lstat64 197=fstat64 202=getdents64 204=fcntl64 205=madvise 208=tkill \
    221=futex 226=sendfile64 229=io_getevents 234=exit_group 238=epoll_wait 248=clock_nanosleep 250=tgkill \
    252=statfs64 264=mq_timedsend 265=mq_timedreceive 272=waitid 280=pselect6 281=ppoll 283=splice 284=tee \
    285=vmsplice 286=openat 287=mkdirat 291=fstatat64 292=unlinkat 293=renameat 303=epoll_pwait 309=fallocate \
    320=preadv 321=pwritev 328=connect 330=accept 334=send 335=sendto 336=recv 337=recvfrom 341=sendmsg 342=recvmsg \
    343=recvmmsg 344=accept4 348=syncfs 349=sendmmsg 357=renameat2 359=getrandom 379=copy_file_range 380=preadv2 \
    381=pwritev2 383=statx 388=io_pgetevents 400=msgsnd 401=msgrcv 407=clock_nanosleep_time64 413=pselect6_time64 \
    414=ppoll_time64 416=io_pgetevents_time64 417=recvmmsg_time64 418=mq_timedsend_time64 419=mq_timedreceive_time64 \
    420=semtimedop_time64 421=rt_sigtimedwait_time64 422=futex_time64 426=io_uring_enter 435=clone3 437=openat2 \
    441=epoll_pwait2 449=futex_waitv");
