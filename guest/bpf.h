/* The eBPF objects of guest/bpf, which are part of this program's file. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* Makes NAME_start and NAME_end stand around the object that was built from guest/bpf/NAME.bpf.c. */
#define EMBED_BPF(name)                                                                                      \
    __asm__(".pushsection .rodata\n.balign 8\n" #name "_start: .incbin \"" #name ".bpf.o\"\n" #name          \
            "_end:\n.popsection");                                                                           \
    extern const char name##_start[], name##_end[]

/* Loads it into the kernel for good. `what` names it in a failure. */
struct bpf_object *bpf_load_embedded(const char *start, const char *end, const char *what);
