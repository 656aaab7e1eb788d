//! What ptrace, /proc and core files say about a thread.

use super::regs::PC;
use crate::descriptor::{Ptrace, Table};

const V0: u8 = 2;
/// The slot of the pc, counted from that of $0. lo and hi stand between it and $31.
const EPC: usize = 34;
/// o32's register set starts with the room that a caller leaves for arguments.
const O32_PADDING: usize = 6;

fn slot_of(register: u8) -> usize {
    if register == PC { EPC } else { register.into() }
}

pub const N64: Ptrace = Ptrace {
    slot_size: 8,
    slot_of: |register| Some(slot_of(register)),
    mode: None,
    // A failing call overwrites $7, and o32 passes its other arguments on the stack.
    arguments: &[4, 5, 6],
    result: V0,
    negates_errors: false,
    system_calls: N64_SYSTEM_CALLS,
    core_signals: Table(
        "3=SIGQUIT 4=SIGILL 5=SIGTRAP 6=SIGABRT 7=SIGEMT 8=SIGFPE 10=SIGBUS 11=SIGSEGV 12=SIGSYS 30=SIGXCPU 31=SIGXFSZ",
    ),
    si_code_offset: 4,
};

pub const N32: Ptrace = Ptrace { system_calls: N32_SYSTEM_CALLS, ..N64 };

pub const O32: Ptrace = Ptrace {
    slot_size: 4,
    slot_of: |register| Some(O32_PADDING + slot_of(register)),
    system_calls: O32_SYSTEM_CALLS,
    ..N64
};

const O32_SYSTEM_CALLS: Table = Table("\
    4002=fork 4003=read 4004=write 4005=open 4006=close 4007=waitpid 4008=creat 4010=unlink 4011=execve 4021=mount \
    4029=pause 4036=sync 4037=kill 4038=rename 4039=mkdir 4052=umount2 4054=ioctl 4055=fcntl 4072=sigsuspend \
    4090=mmap 4091=munmap 4093=ftruncate 4099=statfs 4102=socketcall 4103=syslog 4106=stat 4107=lstat 4108=fstat \
    4114=wait4 4117=ipc 4118=fsync 4120=clone 4125=mprotect 4142=_newselect 4143=flock 4144=msync 4145=readv \
    4146=writev 4152=fdatasync 4162=sched_yield 4166=nanosleep 4168=accept 4170=connect 4175=recv 4176=recvfrom \
    4177=recvmsg 4178=send 4179=sendmsg 4180=sendto 4188=poll 4197=rt_sigtimedwait 4199=rt_sigsuspend 4200=pread64 \
    4201=pwrite64 4207=sendfile 4210=mmap2 4212=ftruncate64 4213=stat64 4214=lstat64 4215=fstat64 4218=madvise \
    4219=getdents64 4220=fcntl64 4236=tkill 4237=sendfile64 4238=futex 4243=io_getevents 4246=exit_group \
    4250=epoll_wait 4253=restart_syscall 4255=statfs64 4265=clock_nanosleep 4266=tgkill 4273=mq_timedsend \
    4274=mq_timedreceive 4278=waitid 4288=openat 4289=mkdirat 4293=fstatat64 4294=unlinkat 4295=renameat \
    4301=pselect6 4302=ppoll 4304=splice 4305=sync_file_range 4306=tee 4307=vmsplice 4313=epoll_pwait 4320=fallocate \
    4330=preadv 4331=pwritev 4334=accept4 4335=recvmmsg 4342=syncfs 4343=sendmmsg 4351=renameat2 4353=getrandom \
    4360=copy_file_range 4361=preadv2 4362=pwritev2 4366=statx 4368=io_pgetevents 4400=msgsnd 4401=msgrcv \
    4407=clock_nanosleep_time64 4413=pselect6_time64 4414=ppoll_time64 4416=io_pgetevents_time64 \
    4417=recvmmsg_time64 4418=mq_timedsend_time64 4419=mq_timedreceive_time64 4420=semtimedop_time64 \
    4421=rt_sigtimedwait_time64 4422=futex_time64 4426=io_uring_enter 4435=clone3 4437=openat2 4441=epoll_pwait2 \
    4449=futex_waitv");

const N32_SYSTEM_CALLS: Table = Table("\
    6000=read 6001=write 6002=open 6003=close 6004=stat 6005=fstat 6006=lstat 6007=poll 6009=mmap 6010=mprotect \
    6011=munmap 6015=ioctl 6016=pread64 6017=pwrite64 6018=readv 6019=writev 6022=_newselect 6023=sched_yield \
    6025=msync 6027=madvise 6033=pause 6034=nanosleep 6039=sendfile 6041=connect 6042=accept 6043=sendto \
    6044=recvfrom 6045=sendmsg 6046=recvmsg 6055=clone 6056=fork 6057=execve 6059=wait4 6060=kill 6063=semop \
    6067=msgsnd 6068=msgrcv 6070=fcntl 6071=flock 6072=fsync 6073=fdatasync 6075=ftruncate 6080=rename 6081=mkdir \
    6083=creat 6085=unlink 6101=syslog 6126=rt_sigtimedwait 6128=rt_sigsuspend 6134=statfs 6157=sync 6160=mount \
    6161=umount2 6192=tkill 6194=futex 6202=io_getevents 6205=exit_group 6209=epoll_wait 6212=fcntl64 \
    6214=restart_syscall 6215=semtimedop 6217=statfs64 6219=sendfile64 6228=clock_nanosleep 6229=tgkill \
    6236=mq_timedsend 6237=mq_timedreceive 6241=waitid 6251=openat 6252=mkdirat 6256=newfstatat 6257=unlinkat \
    6258=renameat 6264=pselect6 6265=ppoll 6267=splice 6268=sync_file_range 6269=tee 6270=vmsplice 6276=epoll_pwait \
    6283=fallocate 6293=preadv 6294=pwritev 6297=accept4 6298=recvmmsg 6299=getdents64 6306=syncfs 6307=sendmmsg \
    6315=renameat2 6317=getrandom 6324=copy_file_range 6325=preadv2 6326=pwritev2 6330=statx 6332=io_pgetevents \
    6407=clock_nanosleep_time64 6413=pselect6_time64 6414=ppoll_time64 6416=io_pgetevents_time64 \
    6417=recvmmsg_time64 6418=mq_timedsend_time64 6419=mq_timedreceive_time64 6420=semtimedop_time64 \
    6421=rt_sigtimedwait_time64 6422=futex_time64 6426=io_uring_enter 6435=clone3 6437=openat2 6441=epoll_pwait2 \
    6449=futex_waitv");

const N64_SYSTEM_CALLS: Table = Table("\
    5000=read 5001=write 5002=open 5003=close 5004=stat 5005=fstat 5006=lstat 5007=poll 5009=mmap 5010=mprotect \
    5011=munmap 5015=ioctl 5016=pread64 5017=pwrite64 5018=readv 5019=writev 5022=_newselect 5023=sched_yield \
    5025=msync 5027=madvise 5033=pause 5034=nanosleep 5039=sendfile 5041=connect 5042=accept 5043=sendto \
    5044=recvfrom 5045=sendmsg 5046=recvmsg 5055=clone 5056=fork 5057=execve 5059=wait4 5060=kill 5063=semop \
    5067=msgsnd 5068=msgrcv 5070=fcntl 5071=flock 5072=fsync 5073=fdatasync 5075=ftruncate 5080=rename 5081=mkdir \
    5083=creat 5085=unlink 5101=syslog 5126=rt_sigtimedwait 5128=rt_sigsuspend 5134=statfs 5157=sync 5160=mount \
    5161=umount2 5192=tkill 5194=futex 5202=io_getevents 5205=exit_group 5209=epoll_wait 5213=restart_syscall \
    5214=semtimedop 5224=clock_nanosleep 5225=tgkill 5232=mq_timedsend 5233=mq_timedreceive 5237=waitid 5247=openat \
    5248=mkdirat 5252=newfstatat 5253=unlinkat 5254=renameat 5260=pselect6 5261=ppoll 5263=splice \
    5264=sync_file_range 5265=tee 5266=vmsplice 5272=epoll_pwait 5279=fallocate 5289=preadv 5290=pwritev \
    5293=accept4 5294=recvmmsg 5301=syncfs 5302=sendmmsg 5308=getdents64 5311=renameat2 5313=getrandom \
    5320=copy_file_range 5321=preadv2 5322=pwritev2 5326=statx 5328=io_pgetevents 5426=io_uring_enter 5435=clone3 \
    5437=openat2 5441=epoll_pwait2 5449=futex_waitv");
