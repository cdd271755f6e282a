#!/bin/bash
# AMD's own libraries. HIP 6.3.3 and the disassembler are required. The other releases come from Debian
# suites that move, so a failure to fetch one only skips its tests.
source "$(dirname "$0")/common.bash"

debian g++ linux-libc-dev libdrm-dev
conda rocm-6.3 hip-runtime-amd=6.3.3
conda llvm 'llvm-tools=20'
conda llvm-22 'llvm-tools=22' # for gfx1250
optional rocm-5.7 trixie libamdhip64-5 libamdhip64-dev
optional rocm-7.2 "experimental sid" libamdhip64-7 libhiprtc7 libamdhip64-dev
optional amd-smi sid libamd-smi27 libamd-smi-dev
