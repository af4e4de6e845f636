#!/usr/bin/env bash
# The queue of examples/queue, for one sandbox: run one of these for each.
#
#   queue.sh POD COMMAND [ARGUMENT...]
#
# It reads lines of ACTOR <tab> TEXT, and runs the command for each as that actor, with $POD set and the prompt on
# standard input.
set -uo pipefail
export POD=${1:?usage: queue.sh POD COMMAND [ARGUMENT...]}
shift
turn='' failed=0

release() {
  [ -z "$turn" ] || kubectl sbid release "$POD" --turn "$turn" >/dev/null || failed=1
  turn=''
}
trap release EXIT

while IFS=$'\t' read -r actor text || [ -n "$actor" ]; do
  if bound=$(kubectl sbid use -o jsonpath='{.turn} {.prompt}' -- "$POD" "$actor"); then
    turn=${bound%% *}
    "$@" <<<"${bound#* }"$'\n\n'"$text" || failed=1
    release
  else
    # No confirmation, no delivery. After a timeout the patch may stand, so take it back.
    [ $? -ne 3 ] || kubectl sbid release "$POD" --timeout 2s >/dev/null
    failed=1
  fi
done
exit $failed
