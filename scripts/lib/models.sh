# Downloads models from the Hugging Face Hub, or from the mirror in HF_ENDPOINT.
# shellcheck disable=SC2034 # Callers read HUB_STATUS.

HUB=${HF_ENDPOINT:-https://huggingface.co}
HUB_STATUS="" # The HTTP status of the last request: 000 if nothing answered.

model_folder() { echo "$BUILD/models/${1#*/}"; }

# fetch_model_file OWNER/NAME FILE FOLDER. A file from an interrupted run is kept only if it is whole.
fetch_model_file() {
  local file=$3/$2
  if [[ -f $file ]]; then return 0; fi
  if HUB_STATUS=$(download "${HUB%/}/$1/resolve/main/$2" "$file.part") && is_plausible "$file.part" "$2"; then
    mv "$file.part" "$file"
  else
    rm -f "$file.part"
    return 1
  fi
}

# A captive portal answers every request with a web page, and calls that success.
is_plausible() {
  case $2 in
    *.json) cmp --silent --bytes 1 "$1" <(echo '{') ;;
    *.safetensors) cmp --silent --bytes 1 --ignore-initial 8:0 "$1" <(echo '{') ;;
  esac
}

# fetch_model OWNER/NAME. The model's folder appears only once it is complete.
fetch_model() {
  local model=$1 folder file
  folder=$(model_folder "$model")
  say "downloading $model into build/models"
  mkdir -p "$folder.partial" || return 1
  for file in config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json; do
    fetch_model_file "$model" "$file" "$folder.partial" || return 1
  done
  mv --no-target-directory "$folder.partial" "$folder"
}
