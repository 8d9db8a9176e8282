# Runs a program in a small Linux guest under Bochs, which emulates AVX-512 where QEMU does not.

EMULATION_SOURCES=$ROOT/scripts/emulation
GUEST_CACHE=$BUILD/emulation/cache
GUEST=$BUILD/emulation/guest

host_has_avx512() { grep -qw avx512bw /proc/cpuinfo; }

# extract_from_package PACKAGE PATTERN FILE. Installing these would change the host's kernel and boot files.
extract_from_package() {
  local work=$GUEST_CACHE/work
  rm -rf "$work"
  mkdir -p "$work"
  say "unpacking $1 into build/emulation"
  (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1") || die "could not download $1"
  dpkg-deb --fsys-tarfile "$work"/*.deb | tar --extract --to-stdout --wildcards "$2" >"$work/file"
  install "$work/file" "$3"
  rm -r "$work"
}

fetch_guest_files() {
  local kernel=${QUANTD_GUEST_KERNEL:-$GUEST_CACHE/vmlinuz} package
  [[ -z ${QUANTD_GUEST_KERNEL:-} || -r $kernel ]] || die "QUANTD_GUEST_KERNEL: cannot read $kernel"
  if [[ -f $kernel && -f $GUEST_CACHE/busybox ]]; then return; fi

  if installs_allowed; then refresh_package_lists; fi
  if [[ ! -f $kernel ]]; then
    package=$(apt-cache depends linux-image-cloud-amd64 2>/dev/null | awk '/Depends: linux-image/ {print $2}') || true
    [[ -n $package ]] ||
      die "Debian's linux-image-cloud-amd64 is not available. Set QUANTD_GUEST_KERNEL to an x86-64 vmlinuz."
    extract_from_package "$package" './boot/vmlinuz-*' "$kernel"
  fi
  extract_from_package busybox-static '*/bin/busybox' "$GUEST_CACHE/busybox"
}

# write_initramfs FILE PROGRAM [ARGUMENT...]
write_initramfs() {
  local archive=$1 program=$2 tree=$GUEST/tree library
  install -D "$GUEST_CACHE/busybox" "$tree/bin/busybox"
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
  install_packages "${BOCHS_PACKAGES[@]}"
  fetch_guest_files
  local disc=$GUEST/disc
  rm -rf "$GUEST"
  mkdir -p "$disc"
  write_initramfs "$disc/initrd" "$@"
  cp "${QUANTD_GUEST_KERNEL:-$GUEST_CACHE/vmlinuz}" "$disc/vmlinuz"
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 \
    "$EMULATION_SOURCES/isolinux.cfg" "$disc"
  genisoimage -quiet -o "$GUEST/guest.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table "$disc"
  rm -r "$disc"
}

# run_guest SECONDS: prints the program's output and returns its status, or 124 if time ran out.
run_guest() {
  local bochs_status=0 status
  touch "$GUEST/output.log"
  # Debian's Bochs starts in its debugger, which reads these commands.
  printf 'continue\nquit\n' >"$GUEST/debugger-commands"
  (cd "$GUEST" && TERM=vt100 timeout --foreground --signal KILL "$1" \
    bochs -f "$EMULATION_SOURCES/bochsrc" -rc debugger-commands </dev/null &>bochs-console.log) || bochs_status=$?
  cat "$GUEST/output.log"

  status=$(sed -n 's/^exit status \([0-9]*\)$/\1/p' "$GUEST/output.log")
  if [[ -n $status ]]; then return "$status"; fi
  echo "The guest stopped before the program ended. The kernel's and Bochs' logs are in $GUEST."
  return $((bochs_status == 137 ? 124 : 1))
}
