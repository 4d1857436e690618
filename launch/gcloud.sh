# How tpu.sh talks to gcloud about the TPU $name.
# shellcheck shell=bash disable=SC2034,SC2154  # it shares its variables with tpu.sh

FETCHES=8 # workers whose logs are copied at a time

# gcloud's flags, by the commands that take them.
for_all=() for_create=() for_connections=() for_ssh=() for_scp=()
key=$HOME/.ssh/google_compute_engine track='' route=''

pass_on() {
  case ${1%%=*} in
    --account | --billing-project | --configuration | --impersonate-service-account | --verbosity) for_all+=("$1") ;;
    --ssh-key-file) key=${1#*=} key=${key/#\~/$HOME} for_connections+=("--ssh-key-file=$key") ;;
    --ssh-key-expir* | --strict-host-key-checking) for_connections+=("$1") ;;
    --ssh-flag) for_ssh+=("$1") ;;
    --scp-flag) for_scp+=("$1") ;;
    --internal-ip) route=$1 track='' ;;
    --tunnel-through-iap) route=$1 track=alpha ;;
    --internal-ips) for_create+=("$1") route=${route:---internal-ip} ;; # such a TPU has no other address
    *) for_create+=("$1") ;;
  esac
}

tpus() { run gcloud compute tpus "$@" "${for_all[@]}"; }

# Runs gcloud's ssh or scp.
connect() {
  run gcloud ${track:+"$track"} compute tpus tpu-vm "$@" ${route:+"$route"} "${for_connections[@]}" "${for_all[@]}"
}

# Runs the shell command $1 on every worker.
everywhere() { connect ssh "$name" --worker=all "${for_ssh[@]}" --ssh-flag=-oServerAliveInterval=30 "--command=$1"; }

# Copies $2 to $3 for the worker $1.
copy() { connect scp "$2" "$3" "--worker=$1" "${for_scp[@]}"; }

# gcloud looks at the key only once the TPU is up and billed. It then asks questions if there is none, stalls
# at a passphrase, and refuses to copy to a pod if an ssh agent holds other keys but not this one.
check_key() {
  local fingerprint loaded
  [[ ! $dry_run ]] || return 0
  [[ -f $key ]] || die "gcloud needs the ssh key $key. Make it with: $(quote ssh-keygen -t rsa -f "$key")"
  if [[ ! -s $key.pub ]] || ! fingerprint=$(ssh-keygen -lf "$key" | awk '{ print $2 }'); then
    die "$key.pub is missing or damaged. Make it with: $(quote ssh-keygen -yf "$key") >$(quote "$key.pub")"
  fi
  if loaded=$(ssh-add -l 2>/dev/null); then
    [[ $loaded == *"$fingerprint"* ]] || die "Your ssh agent lacks gcloud's key. Load it with: $(quote ssh-add "$key")"
  elif ! ssh-keygen -yf "$key" -P '' &>/dev/null; then
    die "gcloud's key needs a passphrase or cannot be read. Start an ssh agent, then run: $(quote ssh-add "$key")"
  fi
}

# Sets `node` and `request` to the states of the TPU and of its queued resource; empty where there is none.
# Unlike `describe`, a listing tells an absent TPU from a failed query. A dry run assumes the states $1 and $2.
look() {
  local nodes requests
  nodes=$(tpus tpu-vm list '--format=value(name.basename(),state)') || return 1
  requests=$(tpus queued-resources list '--format=value(name.basename(),state.state)') || return 1
  node=$(awk -v name="$name" '$1 == name { print $2 }' <<<"$nodes")
  request=$(awk -v name="$name" '$1 == name { print $2 }' <<<"$requests")
  if [[ $dry_run ]]; then
    printf '%s\n' "$nodes" "$requests"
    node=${1-READY} request=${2-ACTIVE}
  fi
}

fetch_logs_of() {
  copy "$1" "$name:gesture_jax.log" "$name-logs/$1.log" &&
    copy "$1" "$name:tpu_logs.tar.gz" "$name-logs/$1.tpu_logs.tar.gz"
}

# Fails unless the logs of every worker have arrived. gcloud's scp fetches from one worker at a time,
# and its `ssh --output-directory` writes nothing.
logs() {
  local workers first worker fetch fetches failed=''
  workers=$(tpus tpu-vm describe "$name" '--format=value(networkEndpoints.len())') || return 1
  if [[ $dry_run ]]; then echo "$workers" && workers=1; fi
  [[ $workers =~ ^[1-9][0-9]*$ ]] || return 1
  everywhere 'touch gesture_jax.log; tar -czf tpu_logs.tar.gz -C /tmp tpu_logs 2>/dev/null || true' &&
    run mkdir -p "$name-logs.new" &&
    run mv --backup=numbered -T "$name-logs.new" "$name-logs" || return 1 # those of an earlier TPU stay
  for ((first = 0; first < workers; first += FETCHES)); do
    fetches=()
    for ((worker = first; worker < workers && worker < first + FETCHES; worker++)); do
      fetch_logs_of "$worker" &
      fetches+=($!)
    done
    for fetch in "${fetches[@]}"; do wait "$fetch" || failed=1; done
  done
  [[ ! $failed ]] || return 1
  say "Each worker's logs are in $name-logs/."
}
