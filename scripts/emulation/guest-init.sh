#!/bin/busybox sh
# The guest's first process: runs /program with the lines of /arguments, then powers off.

/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys

set --
while IFS= read -r argument; do set -- "$@" "$argument"; done </arguments

# The second serial port keeps this apart from the kernel's messages. Closing it waits for the last byte.
{
  stty raw 115200 <&1
  LD_LIBRARY_PATH=/libraries QUANTD_GOLDEN_DIR=/golden /program "$@"
  printf '\nexit status %d\n' "$?"
} >/dev/ttyS1 2>&1

poweroff -f
