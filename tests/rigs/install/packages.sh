#!/bin/bash
# What builds the packages, and stands in for the hosts that they are for: Arm, and the oldest C library.
source "$(dirname "$0")/common.bash"

debian rpm qemu-user g++-aarch64-linux-gnu busybox-static
conda glibc-2.28 sysroot_linux-64=2.28 sysroot_linux-aarch64=2.28 libgcc libstdcxx
conda actionlint actionlint shellcheck
