# shellcheck shell=bash disable=SC2034,SC2154
# Pretrained models in PyTorch: the error of real gradients, fine-tuning, and saved activations

source "$root/scripts/lib/downloads.sh"
source "$root/scripts/lib/torch.sh"

options=([--parts]='' [--links]='' [--models]='' [--seeds]=3 [--rounds]=7 [--chart]='')

usage() {
  cat <<EOF
usage: scripts/bench torch [--json] [OPTION VALUE]...

With no option it takes about 20 minutes. Lists take commas. It needs Open MPI, and downloads its
models from Hugging Face. PyTorch comes from conda-forge with micromamba, unless QCOMM_TORCH names
an environment that has it, with transformers, timm and matplotlib.

  --parts   errors       adaptive beside hadamard+block, on the gradients of four ranks
            quality      fine-tunes a transformer and ResNet-18 with each of five hooks
            speed        the time that a step loses to communication with each
            activations  fine-tunes ResNet-18 with compressed activations
  --links   for speed: shm, or a rate such as 200mbit (default: 1gbit,1gbit+10ms)
  --models  for errors: resnet, or language models by name (default: distilgpt2, DistilBERT, resnet)
  --seeds   for quality and activations (default: 3)
  --rounds  for speed: the steps to time with each hook (default: 7)
  --chart   a file for the loss against the time on the first link (default: loss.svg in the build
            folder). It is drawn if the parts include quality and speed
EOF
}

# run_part LINK RANKS PART
run_part() {
  local unbound=()
  [[ $1 != shm ]] || unbound=(--bind-to none)
  on_link "$1" "$2" "${unbound[@]}" env PYTHONPATH="$PYTHONPATH" OMP_NUM_THREADS=1 HOME="$HOME" \
    "$torch/bin/python" -Bu "$root/bench/torch/main.py" "$3" --figures "$figures" --link "$1" \
    --models "${models[@]}" --seeds "${options[--seeds]}" --rounds "${options[--rounds]}" || fail "$3 on $1"
}

run() {
  local parts part links link models chart
  read_list parts --parts errors,quality,speed,activations 'errors|quality|speed|activations' \
    "errors, quality, speed or activations"
  read_links links 1gbit,1gbit+10ms
  read_list models --models distilbert/distilgpt2,distilbert/distilbert-base-uncased,resnet \
    '[[:alnum:]][[:alnum:]/._-]*' "names of models"
  [[ ${options[--seeds]},${options[--rounds]} =~ ^[1-9][0-9]?,[1-9][0-9]?$ ]] ||
    die "--seeds and --rounds take 1 to 99."
  need_toolchain iproute2 dataset-fashion-mnist fortunes
  need_torch torch-models transformers timm matplotlib-base
  build=$(build_folder torch)
  install_qcomm "$build"
  # The hosts have no way out, so the models are fetched here.
  (cd "$root/bench/torch" && "$torch/bin/python" -Bc 'import tasks, training
for name in training.TASKS: tasks.task_named(name).make_model()') || die "cannot load the models."
  for part in "${parts[@]}"; do
    case $part in
      errors) run_part shm 4 errors ;;
      speed) for link in "${links[@]}"; do HF_HUB_OFFLINE=1 run_part "$link" 2 speed; done ;;
      *) run_part shm 2 "$part" ;;
    esac
  done
  if [[ ${parts[*]} == *quality* && ${parts[*]} == *speed* && ${#failures[@]} == 0 ]]; then
    chart=${options[--chart]:-$build/loss.svg}
    "$torch/bin/python" -B "$root/bench/torch/chart.py" "$figures" "${links[0]}" "$chart"
    echo "The chart is in $chart."
  fi
}
