# The comparison with the hqq package, which needs a Python environment of about 2 GB.

HQQ_ENVIRONMENT=$BUILD/hqq-env

# conda-forge has PyTorch without CUDA's libraries. hqq's quantizer needs few of that package's dependencies.
install_hqq() {
  if [[ -e $HQQ_ENVIRONMENT/complete ]]; then return; fi
  installs_allowed || die "the hqq benchmark installs PyTorch, which QUANTD_NO_INSTALL forbids."
  have micromamba || die "the hqq benchmark needs micromamba on PATH, to install PyTorch's CPU build."
  say "installing PyTorch and hqq into build/hqq-env"
  micromamba create --yes --quiet --prefix "$HQQ_ENVIRONMENT" --override-channels --channel conda-forge \
    python=3.12 pytorch-cpu numpy termcolor pip </dev/null >&2
  DISABLE_CUDA=1 "$HQQ_ENVIRONMENT/bin/python" -m pip install --quiet --no-deps --root-user-action ignore \
    hqq==0.2.8.post1 >&2
  touch "$HQQ_ENVIRONMENT/complete"
}

# bench_hqq [ARGUMENT...]
bench_hqq() {
  install_hqq
  build_preset release hqq_timer
  "$HQQ_ENVIRONMENT/bin/python" "$ROOT/tests/bench/hqq_bench.py" "$BUILD/bin/hqq_timer" "$@"
}
