
# Every simple command goes through here.
_bg_run() {
  local _bg_own=$?
  if [[ ! $_bg_force ]] || (($# == 0)); then
    _bg_as "$_bg_own" && :
    "$@"
    return $?
  fi
  local _bg_words=("$@")
  [[ ! ${_bg_gap-} ]] || _bg_mend
  builtin set -- "${_bg_words[@]}"
  if builtin declare -F -- "$1" > /dev/null; then
    local _bg_args=("${@:2}") _bg_before=${_bg_calls//"<$1>"/} _bg_calls="$_bg_calls<$1>"
    # Recursion through subshells multiplies processes.
    if (((${#_bg_calls} - ${#_bg_before}) / (${#1} + 2) > (BASH_SUBSHELL ? 2 : 6))); then
      _bg_incident loop
      return 0
    fi
    _bg_as "$_bg_own" && :
    "$@"
    _bg_own=$? _bg_cut=
    return "$_bg_own"
  fi
  case ${1##*/} in
    echo | printf | pwd | shopt | umask | type | hash | disown | kill) "$@" ;;
    exit) _bg_leave; builtin exit "${2-$_bg_own}" ;;
    exec) _bg_exec "${@:2}" ;;
    trap) _bg_trap "${@:2}" ;;
    cd | pushd) _bg_cd "$@" ;;
    sleep | usleep) _bg_incident wait; _bg_sleeps=$((_bg_sleeps + 1)) ;;
    dirname) if [[ ${*: -1} == "$_bg_stand_in" ]]; then builtin echo "$_bg_stand_in"; else "$@"; fi ;;
    *) _bg_program "$@" ;;
  esac
}

# Put stand-ins into _bg_words where a real item must be spared, and take them out where they would stop a request.
_bg_mend() {
  local _bg_i _bg_one _bg_word _bg_last=$((${#_bg_words[@]} - 1))
  for _bg_one in ${_bg_spared[@]+"${_bg_spared[@]}"}; do
    for ((_bg_i = 1; _bg_i <= _bg_last; _bg_i++)); do
      case /${_bg_words[_bg_i]#@}/ in
        "/$_bg_one/"* | *[/=@]"$_bg_one/") [[ ! $_bg_one ]] || _bg_words[_bg_i]=$_bg_stand_in ;;
      esac
    done
  done
  [[ ${_bg_words[*]} == *"$_bg_stand_in"* ]] || return 0
  _bg_incident missing
  [[ ${_bg_words[0]##*/} == curl || ${_bg_words[0]##*/} == wget ]] || return 0
  local _bg_all=("${_bg_words[@]}") _bg_option
  _bg_words=("${_bg_all[0]}")
  for ((_bg_i = 1; _bg_i <= _bg_last; _bg_i++)); do
    _bg_word=${_bg_all[_bg_i]} _bg_option=${_bg_all[_bg_i - 1]}
    [[ $_bg_word == "$_bg_stand_in" ]] || _bg_option=value
    case $_bg_option in
      -[Kmx] | --*time* | --retry* | --proxy | --config | --cacert) builtin unset '_bg_words[-1]' ;;
      value | --data* | --form | --header | --output | --user* | --*file | --request | --url | --json) _bg_words+=("$_bg_word") ;;
      --*) ;;
      -*[AbcCdDeEFHKmoPQrtTuUwxXyYz]) _bg_words+=("$_bg_word") ;;
    esac
  done
}

_bg_program() {
  local _bg_own=0 _bg_began=${EPOCHREALTIME:-${SECONDS}000000} _bg_now _bg_which="$_bg_at ${1:0:80} ${2:+${2:0:80}}" _bg_call="$*"
  _bg_which=${_bg_which//$'\n'/ } _bg_call=${_bg_call:0:400} _bg_call=${_bg_call//$'\n'/ } _bg_execs=$((_bg_execs + 1))
  [[ $1 != read ]] || _bg_execs=$((_bg_execs - 1))
  if [[ $1 == */* && ! -e $1 ]] || ! builtin hash -- "$1" 2>&-; then
    if [[ ${_bg_gap-} ]]; then _bg_missing "$@"; else "$@"; fi
    return $?
  fi
  if [[ ${_bg_known["hangs $_bg_which"]-} ]] || _bg_is_repeat "$@"; then
    _bg_incident wait
    [[ $1 != read ]]
    return $?
  fi
  _bg_hand_over "$@"
  # The driver ends what hangs with this signal. The shell itself goes on.
  [[ $_bg_mode == nested ]] || builtin trap '_bg_incident wait' VTALRM
  [[ $1 == read && ! $_bg_mark ]] || _bg_tell "began $_bg_which"
  if [[ $1 == read ]]; then "$1" -t 1.5 "${@:2}" || _bg_own=$?; else _BG_HOW=$_bg_how "$@" || _bg_own=$?; fi
  _bg_tell "ended $_bg_which"
  _bg_now=${EPOCHREALTIME:-${SECONDS}000000}
  if ((_bg_own == 154 || _bg_own == 142)); then
    _bg_incident wait
    _bg_fact "hangs $_bg_which"
  elif ((${_bg_now//[.,]/} - ${_bg_began//[.,]/} > 400000)); then
    _bg_fact "slow $_bg_call"
  fi
  return "$_bg_own"
}

# Say whether a command has run just so before, and would cost time while nothing here needs its output.
_bg_is_repeat() {
  local _bg_one _bg_script=$1
  [[ $_bg_facts && /dev/fd/1 -ef /dev/fd/$_bg_out && /dev/fd/0 -ef /dev/fd/$_bg_in ]] || return 1
  [[ ${_bg_known["slow $_bg_call"]-} ]] && return 0
  [[ $_bg_block && ! $_bg_forced && ! $_bg_fixed ]] || return 1
  case ${1##*/} in python* | node | bash | sh) _bg_script=${2-} ;; esac
  for _bg_one in ${_bg_scripts[@]+"${_bg_scripts[@]}"}; do [[ $_bg_script -ef $_bg_one ]] && return 0; done
  return 1
}

# Start a real program under the missing one's name, so that the record shows its arguments.
_bg_missing() {
  _bg_incident missing
  local _bg_copy=$_bg_state/programs/${1##*/}
  [[ -x $_bg_copy ]] || command -p cp "$_bg_folder/$_bg_stand_in" "$_bg_copy" 2>&-
  "$_bg_copy" "${@:2}"
}

# What a `$(...)` in a path printed, or else the stand-in.
_bg_output() {
  local _bg_own=$?
  builtin printf '%s\n' "${1:-${_bg_gap-}}"
  return "$_bg_own"
}

_bg_cd() {
  local _bg_to=${*: -1}
  # The ordinary run makes the folders that a document's commands go into.
  [[ ! $_bg_block || $# == 1 || $_bg_to == [/-]* || ! $_bg_to || -d $_bg_to || $_bg_to == *"$_bg_stand_in"* ]] || command -p mkdir -p -- "$_bg_to"
  [[ ${_bg_gap-} ]] || { builtin "$@"; return $?; }
  [[ $_bg_to && $_bg_to != *"$_bg_stand_in"* ]] && builtin "$@" && return 0
  [[ $_bg_to == "$_bg_state"/* ]] && builtin "$@" 2>&- && return 0
  _bg_incident missing
  _bg_go_aside "$1"
}

# The folder is deep, so that `cd ..` stays inside.
_bg_go_aside() {
  local _bg_to=$_bg_state/$_bg_stand_in/$_bg_stand_in/$_bg_stand_in/$_bg_stand_in
  [[ -d $_bg_to ]] || command -p mkdir -p "$_bg_to"
  builtin "$1" "$_bg_to" || builtin exit
}

# The script ends here, so later runs avoid the side that led to it.
_bg_leave() { ((_bg_top < 0)) || [[ ! $_bg_facts ]] || _bg_fact "fatal ${_bg_open[_bg_top]}"; }

_bg_exec() {
  _bg_leave
  [[ $_bg_mode == forced && $1 != -* ]] || builtin exec "$@"
  _bg_program "$@"
  builtin exit
}

# Keep each handler for the end of the last run. Ours stays the one for EXIT.
_bg_trap() {
  local _bg_signal
  [[ ${1-} != -- ]] || shift
  [[ $_bg_mode == forced && $# -gt 1 && $1 != -[lp] ]] || { builtin trap "$@"; return $?; }
  [[ $1 == - ]] || _bg_handlers+=("${_bg_at%.*}/${_bg_line[${_bg_at:-0}]-0}/handler $1")
  for _bg_signal in "${@:2}"; do
    case ${_bg_signal^^} in
      EXIT | SIGEXIT | 0) if ((BASHPID == $$)); then _bg_on_exit=${1#-}; else builtin trap -- "$1" EXIT; fi ;;
      DEBUG | RETURN | ERR) ;;
      *) builtin trap -- "$1" "$_bg_signal" ;;
    esac
  done
}
