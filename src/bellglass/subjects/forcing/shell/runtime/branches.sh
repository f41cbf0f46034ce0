# The hooks that rewritten code calls at statements, branches and loops.
#
# A statement is SOURCE.INDEX, a branch SOURCE.bINDEX, and a side BRANCH.WAY. What runs learn is kept as facts, one to a
# line, in a file that the runs of one source share. All of this must work under any `set` option, IFS and PATH, and
# in a trap, where a bare `return` gives the status from before the trap.

declare -gA _bg_line=() _bg_span=() _bg_sides=() _bg_names=() _bg_items=() _bg_first=() _bg_end=() _bg_kind=() \
  _bg_known=() _bg_again=() _bg_tries=() _bg_taken=() _bg_kept=() _bg_extra=() _bg_turns=() _bg_begun=() \
  _bg_item=() _bg_previous=() _bg_unread=() _bg_slept=() _bg_entries=()
declare -ga _bg_count=() _bg_code=() _bg_functions=() _bg_gap=() _bg_computed=() _bg_spared=() _bg_handlers=() \
  _bg_open=() _bg_depths=() _bg_reasons=() _bg_args=() _bg_PIPESTATUS=()
_bg_status=0 _bg_at= _bg_mark= _bg_new=0 _bg_evals=0 _bg_cut= _bg_true= _bg_strict= _bg_forced= _bg_carries= _bg_top=-1
_bg_enter=0 _bg_sleeps=0 _bg_execs=0 _bg_all_turns=0 _bg_calls= _bg_job= _bg_jobs=0 _bg_arms= _bg_fixed=

_bg_as() { return "$1"; }

_bg_load() { [[ ${_bg_count[$1]-} ]] || builtin . "$_bg_folder/$1.table"; }

_bg_tell() { [[ ! $_bg_pipe ]] || builtin printf '%s\n' "$1" 2>&- >&"$_bg_pipe" || :; }

# Take in one fact. Fails if it is no news.
_bg_absorb() {
  local _bg_key=${1#* }
  case $1 in
    "again "*) # a side that keeps asking in vain must not keep the others waiting
      _bg_tries[$1]=$((${_bg_tries[$1]-0} + 1))
      ((${_bg_tries[$1]} > 3)) || _bg_again[${_bg_key%% *}]=1
      ;;
    "took "*) _bg_again[$_bg_key]= _bg_tries[$_bg_key]=$((${_bg_tries[$_bg_key]-0} + 1)) ;;
  esac
  [[ ! ${_bg_known[$1]-} ]] && _bg_known[$1]=1 _bg_new=$((_bg_new + 1))
}

_bg_fact() {
  if _bg_absorb "$1"; then _bg_tell new; fi
  [[ ! $_bg_facts ]] || builtin printf '%s\n' "$1" >> "$_bg_facts"
}

# Read what earlier runs and our own subshells have found.
_bg_learn() {
  local _bg_one _bg_lines=()
  [[ -f $_bg_facts ]] || return 0
  builtin mapfile -t _bg_lines < "$_bg_facts"
  _bg_tries=()
  for _bg_one in ${_bg_lines[@]+"${_bg_lines[@]}"}; do _bg_absorb "$_bg_one" || :; done
}

# Leave the ordinary path, for the reason LINE/DEPARTURE in a source.
_bg_depart() {
  [[ $1 != "$_bg_mark" && ! $_bg_fixed ]] || return 0
  _bg_mark=$1 _bg_how=f _bg_gap[0]=$_bg_stand_in
  [[ $_bg_inherits ]] || { : < "$_bg_marks/$1"; } 2>&- || :
}

# An incident is named only while nothing else is.
_bg_incident() { [[ $_bg_mark || ! $_bg_at ]] || _bg_depart "${_bg_at%.*}/${_bg_line[$_bg_at]}/$1"; }

# Name the outermost side that was forced, or else the last check that was got past.
_bg_name() {
  local _bg_i _bg_reason=
  for ((_bg_i = 0; _bg_i <= _bg_top; _bg_i++)); do
    [[ ${_bg_reasons[_bg_i]} ]] || continue
    _bg_reason=${_bg_reasons[_bg_i]}
    [[ ${_bg_kind[${_bg_open[_bg_i]}]} == guard ]] || break
  done
  [[ ! $_bg_reason ]] || _bg_depart "$_bg_reason"
}

# Close the sides that a statement, at a depth of calls, lies outside of.
_bg_close() {
  local _bg_side _bg_closed=
  while ((_bg_top >= 0 && _bg_depths[_bg_top] >= $2)); do
    _bg_side=${_bg_open[_bg_top]}
    if ((_bg_depths[_bg_top] == $2)); then
      [[ $1 ]] || break
      [[ ${_bg_side%%.*} == "${1%.*}" ]] && ((${1#*.} >= ${_bg_first[$_bg_side]} && ${1#*.} < ${_bg_end[$_bg_side]})) && break
    fi
    [[ ! ${_bg_reasons[_bg_top]} ]] || _bg_closed=1
    _bg_top=$((_bg_top - 1))
  done
  [[ ! $_bg_closed ]] || { _bg_carries=1; _bg_name; }
}

_bg_reach() {
  _bg_at=$1
  [[ ${_bg_known["r $1"]-} || ${_bg_known["$_bg_how $1"]-} ]] && return 0
  builtin printf '%s %s %s\n' "${1%.*}" "${1#*.}" "$_bg_how" >> "$_bg_log"
  _bg_fact "$_bg_how $1"
}

# A statement begins. It still sees the status of the one before.
_bg() {
  _bg_status=$? _bg_PIPESTATUS=("${PIPESTATUS[@]}") _bg_cut=
  local _bg_own=$_bg_status
  if [[ $_bg_mode == forced || $_bg_mark ]]; then
    [[ $- != *[eu]* ]] || { _bg_strict=1; builtin set +eu; }
    [[ $_bg_own == 0 || ! $_bg_strict ]] || _bg_incident error
  fi
  ((_bg_top < 0)) || _bg_close "$1" ${#FUNCNAME[@]}
  ((${#_bg_computed[@]} == _bg_evals)) || _bg_force_computed
  _bg_reach "$1"
  return "$_bg_own"
}

# Say whether there is anything left to find on a side.
_bg_wants() {
  [[ ${_bg_again[$1]-} ]] && return 0
  [[ ${_bg_kind[$1]} != idle && ${_bg_kind[$1]} != never && ! ${_bg_taken[$1]-} ]] || return 1
  [[ ${_bg_known["took $1"]-} ]] || return 0
  ((${_bg_tries[$1]-0} < 3)) || return 1
  local _bg_i
  for ((_bg_i = ${_bg_first[$1]}; _bg_i < ${_bg_end[$1]}; _bg_i++)); do
    [[ ${_bg_known["r ${1%%.*}.$_bg_i"]-}${_bg_known["f ${1%%.*}.$_bg_i"]-} ]] || return 0
  done
  return 1
}

# Have a later run come back here, for the sake of $1.
_bg_come_back() {
  local _bg_i _bg_side
  for ((_bg_i = 0; _bg_i <= _bg_top; _bg_i++)); do
    _bg_side=${_bg_open[_bg_i]}
    [[ ${_bg_again[$_bg_side]-} || ${_bg_first[$_bg_side]} == "${_bg_end[$_bg_side]}" ]] || _bg_fact "again $_bg_side $1"
  done
}

# Go down a side, at a depth of calls. $3 is the departure, if it is one.
_bg_take() {
  [[ ${_bg_taken[$1]-} && ! ${_bg_again[$1]-} ]] || _bg_fact "took $1"
  _bg_taken[$1]=1
  ((_bg_top < 200)) && _bg_top=$((_bg_top + 1))
  _bg_open[_bg_top]=$1 _bg_depths[_bg_top]=$2 _bg_reasons[_bg_top]=${3:+${1%%.*}/${_bg_line[${1%.*}]}/$3}
  [[ ! $3 ]] || { _bg_forced=1; _bg_name; }
}

# Choose _bg_way for a branch that would go way $2. $3 is the depth of calls, and the rest name each way's departure.
_bg_choose() {
  local _bg_i _bg_why=again _bg_n=${_bg_sides[$1]}
  _bg_way=$2
  [[ $_bg_facts ]] || return 0
  _bg_close "" "$3"
  if [[ $_bg_mode == forced ]] && ! _bg_wants "$1.$2"; then
    for ((_bg_i = 0; _bg_i < _bg_n; _bg_i++)); do
      # What an earlier forced side has set must get to the end of the script.
      [[ $_bg_carries && ${_bg_kind[$1.$_bg_i]} == exit ]] && continue
      _bg_wants "$1.$_bg_i" && { _bg_way=$_bg_i; break; }
    done
    if ((_bg_way == $2)) && [[ ${_bg_kept[$1]-} ]]; then
      _bg_way=${_bg_kept[$1]}
    elif ((_bg_way == $2)) && [[ ${_bg_known["fatal $1.$2"]-} ]]; then
      for ((_bg_i = _bg_n - 1; _bg_i >= 0; _bg_i--)); do
        [[ ${_bg_known["fatal $1.$_bg_i"]-} || ${_bg_kind[$1.$_bg_i]} == exit || ${_bg_kind[$1.$_bg_i]} == never ]] && continue
        _bg_way=$_bg_i _bg_why=fatal
        break
      done
    fi
  fi
  # Where `a && b` stopped at a, it is a that must be forced: b may be a filter, or a `cd`.
  if [[ $_bg_cut ]] && ((_bg_way != $2)); then
    [[ $_bg_why == again ]] || _bg_fact "fatal $_bg_cut"
    _bg_fact "again ${_bg_cut%.*}.$((1 - ${_bg_cut##*.})) $1"
    _bg_way=$2
  fi
  for ((_bg_i = 0; _bg_i < _bg_n; _bg_i++)); do
    ((_bg_i != _bg_way)) && _bg_wants "$1.$_bg_i" && { _bg_come_back "$1.$_bg_i"; break; }
  done
  if ((_bg_way == $2)); then
    _bg_take "$1.$2" "$3" ""
  else
    _bg_disarm "$1" || [[ ${_bg_kind[$1.$_bg_way]} == exit ]] || _bg_kept[$1]=$_bg_way
    _bg_i=$((4 + _bg_way))
    _bg_take "$1.$_bg_way" "$3" "${!_bg_i-$4}"
  fi
}

# Take away the values that a forced condition would have kept from harm. Succeeds if it was a filter of a loop's items.
_bg_disarm() {
  local IFS=' ' _bg_one _bg_value _bg_filter=1 _bg_names_=${_bg_names[$1]} _bg_items_=${_bg_items[$1]}
  for _bg_one in $_bg_items_; do
    if [[ $_bg_one == @ ]]; then
      for _bg_value in ${_bg_item[@]+"${_bg_item[@]}"}; do
        [[ $_bg_value && ${_bg_args[*]-} == *"$_bg_value"* ]] && _bg_filter=0 _bg_spared+=("$_bg_value")
      done
    elif [[ $_bg_one == *+ ]]; then
      _bg_value="${_bg_one%+}[@]"
      _bg_filter=0 _bg_spared+=("${!_bg_value-}")
    elif [[ ${_bg_item[$_bg_one]+set} ]]; then
      _bg_filter=0 _bg_spared+=("${_bg_item[$_bg_one]}")
    fi
  done
  for _bg_one in $_bg_items_; do ((_bg_filter)) || _bg_replace "$_bg_one"; done
  for _bg_one in $_bg_names_; do
    if [[ $_bg_one == @ ]]; then
      for _bg_value in ${_bg_args[@]+"${_bg_args[@]}"}; do _bg_is_precious "$_bg_value" && _bg_spared+=("$_bg_value"); done
    elif [[ $_bg_one != HOME && $_bg_one != PWD ]] && _bg_is_precious "${!_bg_one-}"; then
      _bg_replace "$_bg_one"
    fi
  done
  return $_bg_filter
}

_bg_is_precious() {
  local _bg_one
  for _bg_one in / "${HOME-}" "$_bg_workspace" "$_bg_workspace/.." ${_bg_given[@]+"${_bg_given[@]}"}; do
    [[ $1 -ef $_bg_one ]] && return 0
  done
  return 1
}

_bg_replace() { [[ $1 == *[@+] ]] || builtin printf -v "$1" %s "$_bg_stand_in" 2>&- || _bg_spared+=("${!1-}"); }

_bg_if() {
  local _bg_own=$? _bg_way
  _bg_choose "$1" $((_bg_own != 0)) ${#FUNCNAME[@]} true false
  _bg_cut=
  return $((_bg_way ? (_bg_own ? _bg_own : 1) : 0))
}

# `a && b` is `a && _bg_yes || _bg_list BRANCH WAY STATEMENT && b`, where WAY leads to b.
_bg_yes() { _bg_true=1; return 1; }
_bg_list() {
  local _bg_own=$? _bg_way
  [[ ! $_bg_true ]] || _bg_own=0 _bg_true=
  _bg_choose "$1" $((_bg_own != 0)) ${#FUNCNAME[@]} true false
  if ((_bg_way == $2)); then _bg_cut=; _bg_reach "$3"; else _bg_cut=${_bg_cut:-$1.$_bg_way}; fi
  return $((_bg_way ? (_bg_own ? _bg_own : 1) : 0))
}

_bg_case() {
  local _bg_way _bg_own=${_bg_arms#:}
  _bg_own=${_bg_own%%:*} _bg_cut=
  _bg_choose "$1" "${_bg_own:=$((${_bg_sides[$1]} - 1))}" ${#FUNCNAME[@]} case || :
  ((_bg_way == _bg_own)) || _bg_arms=:$_bg_way:
}

# BRANCH ARRAY. Way 0 leaves the index as it is, and each other way puts one of the array's keys in its place.
_bg_entry() {
  local _bg_own=$? _bg_way _bg_keys
  _bg_choose "$1" 0 ${#FUNCNAME[@]} case || :
  builtin eval "_bg_keys=('' \"\${!$2[@]}\")"
  _bg_entries[$1]=${_bg_keys[_bg_way]-}
  return "$_bg_own"
}

# A loop begins. If its body is wanted, it gets a turn even when it has no item.
_bg_loop() {
  local _bg_own=$?
  _bg_turns[$1]=0 _bg_extra[$1]= _bg_slept[$1]=$_bg_sleeps
  _bg_begun[$1]="_bg_execs - $_bg_execs > 80 || _bg_jobs - $_bg_jobs > 5"
  if [[ $_bg_mode == forced ]] && _bg_wants "$1.0"; then
    case $2 in
      for) _bg_extra[$1]=$_bg_stand_in ;;
      count) _bg_enter=2 ;;
      select) _bg_take "$1.0" ${#FUNCNAME[@]} loop; exec <<< 1 ;;
    esac
  fi
  return "$_bg_own"
}

_bg_while() { _bg_go_on $(($? != 0)) "$1"; }
_bg_until() { ! _bg_go_on $(($? == 0)) "$1"; }
_bg_go_on() {
  _bg_enter=0 _bg_cut=
  (($1)) || return 0
  [[ $_bg_mode == forced ]] && ((${_bg_turns[$2]} < 64)) && _bg_wants "$2.0" || return 1
  ((${_bg_turns[$2]} == 0)) || [[ ${_bg_previous[$2]-} != "$_bg_new" ]] || return 1
  _bg_previous[$2]=$_bg_new _bg_enter=1
}

# A turn of a loop begins: BRANCH, its variable or `-`, and the variables that hold a real item. Fails to end the loop.
_bg_turn() {
  local _bg_one _bg_reason= _bg_turn=${_bg_turns[$1]-0}
  [[ $_bg_force ]] || return 0
  if [[ ${_bg_extra[$1]-} && $2 != - ]]; then
    if [[ ${!2-} != "$_bg_stand_in" ]]; then
      _bg_previous[$1]=${!2-}
    elif ((_bg_turn == 0)); then
      _bg_enter=1
    else
      builtin printf -v "$2" %s "${_bg_previous[$1]-$_bg_stand_in}"
      return 1
    fi
  fi
  ((_bg_enter == 1)) && _bg_reason=loop
  [[ ${!-} == "$_bg_job" ]] || _bg_job=$! _bg_jobs=$((_bg_jobs + 1))
  _bg_enter=0 _bg_turns[$1]=$((_bg_turn + 1)) _bg_all_turns=$((_bg_all_turns + 1))
  # A loop that sleeps and has no items but numbers polls or retries.
  [[ $2 != - && ${!2-} == *[!0-9]* || $# -gt 2 ]] || ((_bg_sleeps - ${_bg_slept[$1]} < 2)) || _bg_turn=301
  if [[ ! $_bg_reason ]] && ((_bg_turn > 0 && (${_bg_begun[$1]} || _bg_turn > 300 || _bg_all_turns > 1000))); then
    [[ $_bg_mark ]] || _bg_depart "${1%.*}/${_bg_line[$1]}/loop"
    return 1
  fi
  for _bg_one in "${@:3}"; do _bg_item[$_bg_one]=${!_bg_one-}; done
  [[ $_bg_facts ]] || return 0
  _bg_close "${1%.*}.$((${_bg_first[$1.0]} - 1))" ${#FUNCNAME[@]}
  _bg_take "$1.0" ${#FUNCNAME[@]} "$_bg_reason"
}
