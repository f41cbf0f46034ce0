
# What is forced apart from the script's own flow: handlers, uncalled functions, dead code and computed text.

_bg_on_exit=

# A forced run ends. If it found nothing new, it is the last, and takes on all that is left.
_bg_finish() {
  local _bg_own=$? _bg_one
  builtin set +eu
  ((${#_bg_computed[@]} == _bg_evals)) || _bg_force_computed
  _bg_learn
  if ((_bg_new == 0)) || [[ $_bg_last_run ]]; then
    _bg_tell last
    for _bg_one in "${_bg_handlers[@]}"; do
      _bg_repeat "" _bg_handle "${_bg_one%% *}" "${_bg_one#* }"
    done
    _bg_call_functions
    (_bg_run_unreached)
    for _bg_at in "${!_bg_unread[@]}"; do
      _bg_computed+=("${_bg_unread[$_bg_at]}")
      _bg_force_computed
    done
  fi
  _bg_as "$_bg_own"
  builtin eval -- "$_bg_on_exit"
}

# Run something in a subshell, and again for as long as that finds more.
_bg_repeat() {
  local _bg_round _bg_so_far
  for ((_bg_round = 0; _bg_round < 24; _bg_round++)); do
    _bg_so_far=$_bg_new
    (_bg_start_afresh; "${@:2}")
    _bg_learn
    ((_bg_new > _bg_so_far)) && { [[ ! $1 ]] || _bg_wants "$1"; } || break
  done
}

_bg_start_afresh() {
  local _bg_one
  _bg_top=-1 _bg_carries= _bg_cut= _bg_taken=() _bg_kept=() _bg_all_turns=0 _bg_forced=1
  # A loop's variable still holds its last real item.
  for _bg_one in "${!_bg_item[@]}"; do _bg_replace "$_bg_one"; done
}

_bg_handle() {
  _bg_depart "$1"
  _bg_fixed=1
  builtin eval -- "$2"
}

# The later ones first, since they tend to call the earlier ones with real arguments.
_bg_call_functions() {
  local _bg_f _bg_side _bg_function
  for ((_bg_f = ${#_bg_functions[@]} - 1; _bg_f >= 0; _bg_f--)); do
    _bg_side=${_bg_functions[_bg_f]%%:*}.0 _bg_function=${_bg_functions[_bg_f]#*:}
    builtin declare -F -- "$_bg_function" > /dev/null || continue
    if [[ ! ${_bg_known["took $_bg_side"]-} ]] && ((${_bg_end[$_bg_side]} > ${_bg_first[$_bg_side]})); then
      _bg_known["took $_bg_side"]=1
    fi
    if _bg_wants "$_bg_side"; then _bg_repeat "$_bg_side" _bg_call "$_bg_side" "$_bg_function"; fi
  done
}

_bg_call() {
  _bg_take "$1" 0 call
  _bg_run "$2"
}

# Run each statement that no path leads to, in order. Out of its context it may not touch the workspace.
_bg_run_unreached() {
  local _bg_n _bg_s _bg_key _bg_text _bg_aside=
  for _bg_n in "${!_bg_count[@]}"; do
    for ((_bg_s = 0; _bg_s < _bg_count[_bg_n]; _bg_s++)); do
      _bg_key=$_bg_n.$_bg_s
      [[ ${_bg_span[$_bg_key]-} && ! ${_bg_known["r $_bg_key"]-}${_bg_known["f $_bg_key"]-} ]] || continue
      [[ $_bg_aside ]] || { _bg_start_afresh; _bg_go_aside cd; _bg_aside=1; }
      _bg_slice "$_bg_n" "${_bg_span[$_bg_key]}"
      _bg_depart "$_bg_n/${_bg_line[$_bg_key]}/exit"
      if [[ $_bg_text == *=* || $_bg_text == *"()"* ]] && [[ $_bg_text != *exit* ]]; then
        _bg_alone "$_bg_text"
      else
        _bg_repeat "" _bg_alone "$_bg_text"
      fi
    done
  done
  [[ ! $_bg_aside ]] || _bg_call_functions
}

_bg_alone() { for _ in once; do builtin eval -- "$1"; done; }

_bg_slice() {
  local LC_ALL=C
  [[ ${_bg_code[$1]-} ]] || _bg_code[$1]=$(< "$_bg_folder/$1.code")
  _bg_text=${_bg_code[$1]:${2%:*}:${2#*:}-${2%:*}}
}

# Text that `eval` was given has no hooks. It is run again, aside, with its conditions all true and then all false.
_bg_force_computed() {
  local _bg_text _bg_answer _bg_from=$_bg_evals
  _bg_evals=${#_bg_computed[@]}
  for _bg_text in "${_bg_computed[@]:_bg_from}"; do
    # What the rest of this cannot force is left to the host, at the price of the script's variables.
    [[ ! $_bg_force || $_bg_mode != nested && ! $_bg_text =~ esac|done|\(\) ]] || _bg_report sh "$_bg_text"
    [[ $_bg_mode == forced ]] || continue
    [[ $_bg_text == *then* || $_bg_text == *"] "[\&\|]* ]] && ((${#_bg_text} < 32768)) || continue
    _bg_answer="computed $_bg_at ${#_bg_text}"
    [[ ${_bg_known[$_bg_answer]-} ]] && continue
    _bg_fact "$_bg_answer"
    _bg_text=${_bg_text//"] && "/"]; "} _bg_text=${_bg_text//"] || "/"]; "}
    _bg_text=${_bg_text//";then"/"; then"} _bg_text=${_bg_text//$'\n'then/"; then"}
    for _bg_answer in true false; do
      (
        _bg_depart "${_bg_at%.*}/${_bg_line[$_bg_at]}/$_bg_answer"
        _bg_go_aside cd
        _bg_fill_empty "$_bg_text"
        builtin set -- "$_bg_stand_in" "$_bg_stand_in" "$_bg_stand_in" "$_bg_stand_in"
        cd() { _bg_cd cd "$@"; }
        sleep() { :; }
        builtin eval -- "${_bg_text//"; then"/"; $_bg_answer; then"}"
      )
      [[ $_bg_text == *else* || $_bg_text == *exit* ]] || break
    done
  done
}

# Give a stand-in to each empty variable that some text expands with no default.
_bg_fill_empty() {
  local _bg_rest=$1 _bg_one _bg_pattern='\$(([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)(:?-)?\})(.*)'
  while [[ $_bg_rest =~ $_bg_pattern ]]; do
    _bg_one=${BASH_REMATCH[2]}${BASH_REMATCH[3]} _bg_rest=${BASH_REMATCH[5]}
    [[ ${!_bg_one-} ]] || _bg_replace "$_bg_one"
  done
}

# Embedded code runs by itself, under the mark of the branch that it lies in.
_bg_apart() {
  _bg_depart "${1#"$_bg_marks/"}"
  _bg_fixed=1
}
