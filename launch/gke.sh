#!/usr/bin/env bash
# Runs one experiment as a JobSet on a TPU slice of a GKE cluster, in kubectl's current context.
#
#   launch/gke.sh [--dry-run] image IMAGE           build launch/Dockerfile and push it
#   launch/gke.sh [--dry-run] run NAME --image=IMAGE --accelerator=NAME --topology=AxB [OPTIONS] -- ARGS...
#   launch/gke.sh [--dry-run] logs NAME             print the log of every host
#   launch/gke.sh [--dry-run] delete NAME           make the run save and stop, and delete the JobSet
#
# options:
#   --accelerator=NAME   such as tpu-v6e-slice
#   --chips=N            TPU chips in each host; by default 4
#   --spot               use Spot nodes
#   --select=KEY=VALUE   a further node selector, say for a reservation; may be repeated
#   --bucket=NAME        mount this bucket at /data, read-only, for the recordings
#   --account=NAME       the Kubernetes service account that may use your buckets
#   --namespace=NAME
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

words=() selectors=() image='' accelerator='' topology='' chips='' spot='' bucket='' account=default namespace=''
while (($#)) && [[ $1 != -- ]]; do
  [[ $1 =~ ^[A-Za-z0-9_=:@./-]+$ ]] || die "$(quote "$1") holds a character that no name or option may have."
  case $1 in
    -h | --help) usage && exit ;;
    --dry-run) dry_run=1 ;;
    --image=* | --accelerator=* | --topology=* | --chips=* | --bucket=* | --account=* | --namespace=*)
      declare "${1#--}"
      ;;
    --select=?*=*) pair=${1#*=} selectors+=("\"${pair%%=*}\": \"${pair#*=}\"") ;;
    --spot) spot=1 ;;
    -*) die "There is no option $1. Write values as --option=VALUE; --help lists the options." ;;
    *) words+=("$1") ;;
  esac
  shift
done
shift || true
action=${words[0]:-} name=${words[1]:-}
[[ ${#words[@]} == 2 && $action =~ ^(image|run|logs|delete)$ ]] ||
  die "Give an action (image, run, logs or delete) and a name. See --help."
# Each pod's name starts with it, and must fit in 63 characters.
[[ $action == image || $name =~ ^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$ ]] ||
  die "A JobSet's name has up to 40 lower-case letters, digits and hyphens."
scope=(${namespace:+"--namespace=$namespace"})

# The arguments as JSON strings. Kubernetes reads $(NAME) in them as a variable, and $$ as a dollar sign.
json_words() {
  "${PYTHON:-python3}" -c '
import json, sys
print(", ".join(json.dumps(word.replace("$", "$$"), ensure_ascii=False) for word in sys.argv[1:]))' "$@"
}

manifest() {
  local text total=$((${topology//x/*})) IFS=$'\n' indent='                ' key
  chips=${chips:-$((total < 4 ? total : 4))}
  [[ $chips =~ ^[1-9]$ && $((total % chips)) == 0 ]] || die "Hosts of $chips chips cannot make up $topology."
  text=$(sed -E -e 1d ${spot:+-e 's/ # --spot$//'} ${bucket:+-e 's/ # --bucket$//'} \
    ${selectors:+-e 's/^ *(.*) # --select$/\1/'} -e '/ # --[a-z]+$/d' "$ROOT/launch/jobset.yaml")
  local -A values=(
    [NAME]=$name [IMAGE]=$image [ACCELERATOR]=$accelerator [TOPOLOGY]=$topology [CHIPS]=$chips
    [HOSTS]=$((total / chips)) [ACCOUNT]=$account [BUCKET]=${bucket#gs://} [PREEMPTED]=$PREEMPTED
    [SELECTORS]=${selectors[*]/#/$indent}
  )
  for key in "${!values[@]}"; do text=${text//@$key@/"${values[$key]}"}; done
  printf '%s\n' "${text/@ARGS@/"$(json_words "$@")"}" # last, so that nothing in them is replaced
}

submit() {
  local text create=(kubectl create "${scope[@]}" --filename=-)
  [[ $image && $accelerator && $topology =~ ^[1-9][0-9]*(x[1-9][0-9]*){1,2}$ ]] ||
    die "Give --image=IMAGE, --accelerator=NAME and a --topology such as 4x4."
  (($#)) || die "Put the experiment's arguments after --."
  [[ -z ${GESTURE_JAX_WAIT:-} ]] || die "A sweep cannot use gke.sh, which does not wait for its run."
  in_bucket "$@" || say "warning: the results do not go to a gs:// path. A pod's own files go with the pod."
  text=$(manifest "$@")
  if [[ $dry_run ]]; then
    printf '%s\n' "$(quote "${create[@]}") <<'END'" "$text" END
    return
  fi
  "${create[@]}" <<<"$text"
  say "The JobSet restarts after each preemption. Its nodes are billed for as long as their pool keeps them,
even after the run. To stop it: $(quote "$0" delete "$name" "${scope[@]}")"
}

case $action in
  image)
    run docker build --platform=linux/amd64 "--file=$ROOT/launch/Dockerfile" "--tag=$name" "$ROOT"
    run docker push "$name"
    ;;
  run) submit "$@" ;;
  logs)
    run kubectl logs "${scope[@]}" "--selector=jobset.sigs.k8s.io/jobset-name=$name" \
      --container=gesture-jax --prefix --tail=-1
    ;;
  delete)
    say "Deleting the JobSet $name, with its pods and their logs. A node pool that does not scale down is still billed."
    run kubectl delete jobset "$name" "${scope[@]}"
    ;;
esac
