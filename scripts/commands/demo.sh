# ./dev demo [FOLDER] [--scheme NAME]
source "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"
source "$ROOT/scripts/lib/models.sh"

USAGE="Usage: ./dev demo [FOLDER] [--scheme NAME]"
PUBLIC_MODELS=(HuggingFaceTB/SmolLM2-135M-Instruct google/flan-t5-small)
TINY_MODEL=$ROOT/tests/golden/tensors/tiny_llama.safetensors

input="" scheme=""

parse_arguments() {
  while (($# > 0)); do
    case $1 in
      --scheme=?*) scheme=${1#*=} ;;
      --scheme)
        [[ -n ${2:-} ]] || usage_error "--scheme needs a name, such as int8wo. $USAGE"
        scheme=$2
        shift
        ;;
      -*) usage_error "unknown option '$1'. $USAGE" ;;
      *)
        [[ -z $input ]] || usage_error "the demo takes one model, but '$1' is a second. $USAGE"
        [[ -e $1 ]] || usage_error "'$1' does not exist. Give a model folder or a .safetensors file."
        input=$(realpath --no-symlinks "$1")
        ;;
    esac
    shift
  done
}

choose_public_model() {
  local model
  install_packages "${DOWNLOAD_PACKAGES[@]}"
  for model in "${PUBLIC_MODELS[@]}"; do
    input=$(model_folder "$model")
    if [[ -d $input ]]; then return; fi
  done
  for model in "${PUBLIC_MODELS[@]}"; do
    input=$(model_folder "$model")
    if fetch_model "$model"; then return; fi
    if [[ $HUB_STATUS == 000 ]]; then
      say "no network: $HUB does not answer."
      break
    fi
    say "could not get $model from $HUB."
  done
  say "using the tiny model that is kept with the tests instead."
  input=$TINY_MODEL
}

# A path as the caller would type it.
shown() { printf '%q' "$(realpath --no-symlinks --relative-base=. "$1")"; }

parse_arguments "$@"
build_preset release quantd quantctl

if [[ -n $input ]]; then
  scheme=${scheme:-int8wo} # Takes any width.
else
  choose_public_model
  scheme=${scheme:-int4wo-64} # SmolLM2 is 576 wide, which groups of 128 do not divide.
fi

quantctl=$BUILD/bin/quantctl
output=$BUILD/demo/$(basename "$input")
mkdir -p "$BUILD/demo"
say "$(shown "$quantctl") quantize $(shown "$input") $(shown "$output") --scheme $scheme --format native --overwrite"
"$quantctl" quantize "$input" "$output" --scheme "$scheme" --format native --overwrite

cat <<EOF

The quantized model is in $(shown "$output"). Next you could
  list the schemes:     $(shown "$quantctl") schemes
  try another:          $(shown "$ROOT")/dev demo --scheme fp8wo
  use your own model:   $(shown "$ROOT")/dev demo FOLDER
  run a shared server:  $(shown "$ROOT")/dev serve
EOF
