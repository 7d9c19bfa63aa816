/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The few fields of the kernel that the batch probe reads. libbpf finds them by name at load. */
#pragma once

#include "state.h"

#include <bpf/bpf_core_read.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
};

struct file {
    struct inode *f_inode;
};

struct socket {
    struct file *file;
};

struct sock {
    struct socket *sk_socket;
};

struct fdtable {
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct task_struct {
    int tgid;
    struct files_struct *files;
};

#ifdef __TARGET_ARCH_arm64
struct pt_regs___call {
    __u64 regs[31];
    __u64 orig_x0;
    int syscallno;
};

#define CALL_IS_READ(call) ((call)->syscallno == 63)
#define CALL_FD(call)      ((call)->orig_x0)
#define CALL_BUFFER(call)  ((call)->regs[1])
#else
struct pt_regs___call {
    unsigned long si, di, orig_ax;
};

#define CALL_IS_READ(call) ((call)->orig_ax == 0)
#define CALL_FD(call)      ((call)->di)
#define CALL_BUFFER(call)  ((call)->si)
#endif

#pragma clang attribute pop

#define IS_SOCKET(mode) (((mode)&0170000) == 0140000)
