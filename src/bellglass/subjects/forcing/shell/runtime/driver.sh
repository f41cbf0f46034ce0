# Runs the orders in _BG_PLAN: `ordinary` or `forced`, then SOURCE INPUT [NAME=VALUE...] -- [SCRIPT ARGUMENT...].

most_runs=48
quiet_seconds=2
run_seconds=8
source_seconds=10
[[ $_bg_force ]] || quiet_seconds=8

# A subject's `pkill bash` is not meant for us.
trap : HUP INT TERM

# Pass on the first mebibyte. A flood would end the whole step.
relay() {
  local chunk status=0 left=$((1 << 20))
  while ((status != 1)); do
    chunk=
    IFS= read -r -N 65536 -t 0.1 chunk
    status=$?
    ((left < 0)) || { printf %s "$chunk"; left=$((left - ${#chunk})); }
  done
}

if [[ $_bg_force ]]; then
  exec > >(relay) 2>&1
  ulimit -S -f 65536
fi
exec {output}>&1

# Start the source in a process group of its own. The group's id comes down the pipe, and so does its end.
launch() {
  local mode=$1 source=$2 input=$3 how=f
  shift 3
  exec {pipe}>&1 >&"$output" {output}>&-
  if [[ $input ]]; then exec <<< "${input%$'\n'}"; else exec < /dev/null; fi
  while [[ $1 != -- ]]; do export "${1?}"; shift; done
  shift
  # A command keeps its command line, and its rewritten text is run from BASH_ENV.
  (($#)) || set -- -c "$(< "$_bg_folder/$source.original")"
  [[ $mode == forced ]] || how=r
  set -m
  BASH_ENV=$_bg_folder/runtime _BG_MODE=$mode _BG_HOW=$how _BG_SOURCE=$source _BG_PIPE=$pipe _BG_LAST=$last "$BASH" "$@" &
  echo "group $!" >&"$pipe"
  wait $! 2> /dev/null
  echo over >&"$pipe"
}

# Make one run, and end what hangs in it. Sets `news` and `finished`.
run() {
  local patience=$quiet_seconds line group= over= warned= began=$SECONDS status pipe
  local -A running=()
  news= finished=
  exec {pipe}< <(launch "$@")
  while ((SECONDS - began < run_seconds)); do
    status=0
    IFS= read -r -t "$patience" -u "$pipe" line || status=$?
    if ((status > 128)); then
      [[ ! $over && ! $warned && $_bg_force ]] || break
      warned=1
      kill -VTALRM -- "-$group" 2> /dev/null
      continue
    fi
    ((status == 0)) || { group=; running=(); break; }
    warned=
    case $line in
      "group "*) group=${group:-${line#* }} ;;
      "began "*) running[$line]=1 ;;
      "ended "*) running[began ${line#* }]= ;;
      new) news=1 ;;
      last) finished=1 began=$SECONDS ;;
      over) over=1 patience=1.2 ;; # for its background jobs
    esac
  done
  [[ ! $group ]] || kill -KILL -- "-$group" 2> /dev/null
  for line in "${!running[@]}"; do
    [[ ${running[$line]} ]] && echo "hangs ${line#* }" >> "$_bg_state/shell-$2" && news=1 finished=
  done
  exec {pipe}<&-
}

ordinary() { last= run ordinary "$@"; }

forced() {
  local runs last= began=$SECONDS
  for ((runs = 1; runs <= most_runs; runs++)); do
    ((runs < most_runs && SECONDS - began < source_seconds)) || last=1
    run forced "$@"
    [[ ! $finished && ! $last ]] || break
    [[ $news ]] || last=1
  done
}

eval "$_BG_PLAN"
exit 0
