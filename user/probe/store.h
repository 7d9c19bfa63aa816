/* The loaded BPF programs and their maps. They outlive any one server process. */
#pragma once

#include "heat/heat.h"
#include "wiring.h"

#include "probe.skel.h"

struct probe_bpf *store_programs(struct heat_store *store);
