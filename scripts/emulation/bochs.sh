# Runs a program in a small Linux guest under Bochs, which emulates AVX-512 where QEMU does not.

EMULATION_SOURCES=$ROOT/scripts/emulation
EMULATOR=$BUILD/emulation/emulator
GUEST=$BUILD/emulation/guest

host_has_avx512() { grep -qw avx512bw /proc/cpuinfo; }

# Bochs 2.7, which Debian 12 has, rounds ties away from zero when it converts to f16. So whatever the host is,
# Bochs 3.0 and the guest's parts come from Debian 13's packages, unpacked and not installed.
unpack_emulator() {
  if [[ -d $EMULATOR ]]; then return; fi
  local packages=bochs,bochs-term,bochsbios,vgabios,isolinux,syslinux-common,busybox-static,linux-image-cloud-amd64
  local mode=chrootless
  if ((EUID == 0)); then mode=root; fi
  say "unpacking Debian 13's ${packages//,/ } into build/emulation"
  rm -rf "$EMULATOR.partial"
  mkdir -p "$BUILD/emulation"
  mmdebstrap --mode "$mode" --variant extract --include "$packages,ncurses-base" trixie "$EMULATOR.partial" \
    </dev/null &>"$EMULATOR.log" || die "could not fetch the emulator. See $EMULATOR.log"
  rm -rf "$EMULATOR.partial"/{dev,usr/lib/modules}
  mv "$EMULATOR.partial" "$EMULATOR"
}

# write_initramfs FILE PROGRAM [ARGUMENT...]
write_initramfs() {
  local archive=$1 program=$2 tree=$GUEST/tree library
  install -D "$EMULATOR/usr/bin/busybox" "$tree/bin/busybox"
  install "$EMULATION_SOURCES/guest-init.sh" "$tree/init"
  install "$program" "$tree/program"
  printf '%s\n' "${@:3}" >"$tree/arguments"
  cp -r "$ROOT/tests/golden" "$tree/golden"
  mkdir "$tree/dev" "$tree/proc" "$tree/sys" "$tree/libraries"
  ldd "$program" | grep -o '/[^ ]*' | while read -r library; do
    if [[ $library == */ld-linux* ]]; then
      install -D "$library" "$tree/$library"
    else
      install "$library" "$tree/libraries"
    fi
  done
  (cd "$tree" && find . | cpio --create --format newc --quiet) >"$archive"
  rm -r "$tree"
}

# prepare_guest PROGRAM [ARGUMENT...]: makes a disc that boots, runs the program and powers off.
prepare_guest() {
  unpack_emulator
  local disc=$GUEST/disc
  rm -rf "$GUEST"
  mkdir -p "$disc"
  write_initramfs "$disc/initrd" "$@"
  cp "$EMULATOR"/boot/vmlinuz-* "$disc/vmlinuz"
  cp "$EMULATOR"/usr/lib/{ISOLINUX/isolinux.bin,syslinux/modules/bios/ldlinux.c32} \
    "$EMULATION_SOURCES/isolinux.cfg" "$disc"
  genisoimage -quiet -o "$GUEST/guest.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table "$disc"
  rm -r "$disc"
}

# run_guest SECONDS: prints the program's output and returns its status, or 124 if time ran out.
run_guest() {
  local libraries=$EMULATOR/usr/lib/x86_64-linux-gnu bochs_status=0 status
  touch "$GUEST/output.log"
  (
    cd "$GUEST" || exit
    LTDL_LIBRARY_PATH=$libraries/bochs/plugins TERMINFO=$EMULATOR/usr/share/terminfo TERM=vt100 \
      timeout --foreground --signal KILL "$1" \
      "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries:$libraries/pulseaudio" \
      "$EMULATOR/usr/bin/bochs-bin" -q -f "$EMULATION_SOURCES/bochsrc"
  ) </dev/null &>"$GUEST/bochs-console.log" || bochs_status=$?
  cat "$GUEST/output.log"

  status=$(sed -n 's/^exit status \([0-9]*\)$/\1/p' "$GUEST/output.log")
  if [[ -n $status ]]; then return "$status"; fi
  echo "The guest stopped before the program ended. The kernel's and Bochs' logs are in $GUEST."
  return $((bochs_status == 137 ? 124 : 1))
}
