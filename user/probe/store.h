/* The loaded BPF programs and their maps. They outlive any one server process. */
#pragma once

#include "heat/heat.h"
#include "wiring.h"

#ifdef __clang_analyzer__
#include <bpf/libbpf.h>
/* The analyzer assumes that a function from a system header frees nothing. */
void free_skeleton(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton free_skeleton
#endif

#include "probe.skel.h"

struct probe_bpf *store_programs(struct heat_store *store);
