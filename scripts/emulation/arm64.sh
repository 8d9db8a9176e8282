# Cross-compiles the kernels and their tests for arm64.

ARM64_SYSROOT=$BUILD/emulation/arm64-sysroot

# apt works in a folder of its own, so the host's architectures and package lists stay as they are.
unpack_arm64_sysroot() {
  if [[ -d $ARM64_SYSROOT ]]; then return; fi
  local state=$ARM64_SYSROOT.apt tree=$ARM64_SYSROOT.partial log=$ARM64_SYSROOT.log archive
  local apt=(apt-get -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o Debug::NoLocking=1)
  say "unpacking arm64's ${ARM64_SYSROOT_PACKAGES[*]} into build/emulation"
  rm -rf "$state" "$tree"
  mkdir -p "$state"/{lists,archives}/partial "$tree"
  touch "$state/status"
  {
    "${apt[@]}" update || true # A source that has no arm64 packages need not stop the others.
    "${apt[@]}" install --yes --download-only --no-install-recommends "${ARM64_SYSROOT_PACKAGES[@]}"
  } </dev/null &>"$log" || die "could not fetch the arm64 packages. See $log"
  for archive in "$state"/archives/*.deb; do dpkg -x "$archive" "$tree"; done
  [[ -e $tree/lib ]] || ln -s usr/lib "$tree/lib" # Where programs look for the dynamic loader.
  rm -r "$state"
  mv "$tree" "$ARM64_SYSROOT"
}

# build_for_arm64 TARGET...
build_for_arm64() {
  unpack_arm64_sysroot
  QUANTD_CUDA=OFF configure_preset arm64
  build_targets arm64 "$@"
}
