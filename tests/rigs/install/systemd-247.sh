#!/bin/bash
# The oldest systemd that Debian still serves. Its suite is on its way to the archive.
source "$(dirname "$0")/common.bash"

optional systemd-247 bullseye systemd
