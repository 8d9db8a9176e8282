# One Python environment with PyTorch, and light ones on top of it for commands that need more packages.

PYTHON_ENVIRONMENT=${QUANTD_PYTHON_ENV:-$BUILD/python/base}
PYTHON=$PYTHON_ENVIRONMENT/bin/python
TORCH_VERSION=2.13.0
PYTHON_REQUIREMENTS=(transformers==5.27.1 grpcio protobuf numpy ml_dtypes zlib-ng pytest)
# shellcheck disable=SC2034 # The lint command reads it.
MYPY_REQUIREMENTS=(mypy==2.5.0 types-protobuf==7.37.0.20261218 types-grpcio==1.85.0.20261028)

# pip_install PYTHON PIP-ARGUMENT...
pip_install() {
  PIP_ROOT_USER_ACTION=ignore "$1" -m pip install --quiet --disable-pip-version-check "${@:2}" </dev/null >&2
}

# make_once FOLDER RECIPE COMMAND...: runs COMMAND unless FOLDER was last made, to the end, from the same RECIPE.
make_once() {
  local folder=$1 recipe=$2
  if [[ -f $folder/recipe && $(<"$folder/recipe") == "$recipe" ]]; then return; fi
  installs_allowed || die "QUANTD_NO_INSTALL forbids installing Python packages into ${folder#"$ROOT"/}."
  say "installing $recipe into ${folder#"$ROOT"/}"
  rm -rf "$folder"
  "${@:3}" || die "could not make ${folder#"$ROOT"/}."
  printf '%s' "$recipe" >"$folder/recipe"
}

# conda-forge has PyTorch without CUDA's libraries, of which PyPI's build brings several gigabytes.
make_base_environment() {
  if have micromamba; then
    micromamba create --yes --quiet --prefix "$PYTHON_ENVIRONMENT" --override-channels --channel conda-forge \
      python=3.12 "pytorch-cpu=$TORCH_VERSION" pip </dev/null >&2 &&
      pip_install "$PYTHON" "${PYTHON_REQUIREMENTS[@]}"
  else
    install_packages "${PYTHON_PACKAGES[@]}"
    python3 -m venv "$PYTHON_ENVIRONMENT" && pip_install "$PYTHON" "torch==$TORCH_VERSION" "${PYTHON_REQUIREMENTS[@]}"
  fi
}

# install_python: afterwards $PYTHON has PyTorch and PYTHON_REQUIREMENTS. A developer's own environment is not changed.
install_python() {
  if [[ -n ${QUANTD_PYTHON_ENV:-} ]]; then
    [[ -x $PYTHON ]] || die "QUANTD_PYTHON_ENV is '$QUANTD_PYTHON_ENV', which has no bin/python."
  else
    make_once "$PYTHON_ENVIRONMENT" "torch==$TORCH_VERSION ${PYTHON_REQUIREMENTS[*]}" make_base_environment
  fi
}

site_packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

# make_layer FOLDER PIP-ARGUMENT... It uses a path file, as --system-site-packages would skip a base that is a venv.
make_layer() {
  local python=$1/bin/python
  "$PYTHON" -m venv --without-pip "$1" &&
    printf '%s\n' "$(site_packages "$PYTHON")" "$ROOT/client/python/src" >"$(site_packages "$python")/base.pth" &&
    { (($# == 1)) || pip_install "$python" "${@:2}"; }
}

# layer_python NAME [PIP-ARGUMENT...]: sets LAYER_PYTHON to an interpreter that has all that $PYTHON has, this
# checkout's quantd package, and what `pip install PIP-ARGUMENT...` adds.
layer_python() {
  local folder=$BUILD/python/$1
  install_python
  make_once "$folder" "${*:2}${2:+ and }a link to $PYTHON_ENVIRONMENT" make_layer "$folder" "${@:2}"
  # shellcheck disable=SC2034 # Callers read it.
  LAYER_PYTHON=$folder/bin/python
}

# generate_python_stubs FOLDER. What Debian's protoc writes runs on any protobuf from 3.20 on; a newer one's does not.
generate_python_stubs() {
  install_packages protobuf-compiler
  (cd "$ROOT/proto" && PATH=/usr/bin:$PATH protoc --python_out "$1" --pyi_out "$1" quantd/v1/*.proto)
}
