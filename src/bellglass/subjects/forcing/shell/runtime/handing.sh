
# Reports the code that a script hands to another interpreter, for the host to force. See `forcing/handed.py`.

# COMMAND [INPUT]
_bg_report() {
  [[ ! $_bg_at ]] || builtin printf '%s\0' "${_bg_at%.*}" "${_bg_line[$_bg_at]}" "$PWD" "$1" "${2-}" >> "$_bg_handed"
}

# Look at a command that is about to run for code among its arguments, and for a script that is none of the subject's.
_bg_hand_over() {
  local _bg_word _bg_before= _bg_interpreter= _bg_quoted=
  for _bg_word; do
    if [[ $_bg_interpreter && $_bg_word == -* ]]; then
      [[ $_bg_word != - && $_bg_word != -[ms] ]] || return 0
      [[ $_bg_word =~ ^-([a-z]*c|e|p|-eval)$ ]] || continue
      for _bg_word; do _bg_quoted+="'${_bg_word//\'/\'\"\'\"\'}' "; done
      _bg_report "$_bg_quoted"
      return 0
    elif [[ $_bg_interpreter ]]; then
      _bg_hand_script "$_bg_word" "$_bg_interpreter"
      return 0
    fi
    case ${_bg_word##*/} in
      python | python[23]* | node | sh | bash | dash | zsh | perl | ruby | php | lua) _bg_interpreter=${_bg_word##*/} ;;
      nohup | sudo | env | setsid | timeout | [0-9]*) ;;
      *) [[ $_bg_word != */* ]] || _bg_hand_script "$_bg_word" ""; return 0 ;;
    esac
  done
}

# FILE INTERPRETER. With no interpreter, its first line names one.
_bg_hand_script() {
  local _bg_one _bg_text= _bg_first_line
  [[ $_bg_force ]] || return 0
  [[ ! -p $1 || ! $2 || $2 == source || $1 == /dev/stdin ]] || _bg_report pipe
  case $1 in /usr/* | /bin/* | /sbin/* | /opt/* | /etc/* | *site-packages/* | *node_modules/* | *venv/* | */.local/*) return 0 ;; esac
  [[ -f $1 && -r $1 ]] || return 0
  for _bg_one in ${_bg_scripts[@]+"${_bg_scripts[@]}"}; do [[ $1 -ef $_bg_one ]] && return 0; done
  # It succeeds only if it meets a NUL, as in a compiled program, or a text that is too long.
  IFS= builtin read -r -d '' -n 2100000 _bg_text < "$1" && ((${#_bg_text} < 2100000)) && return 0
  _bg_first_line=${_bg_text:0:200} _bg_first_line=${_bg_first_line%%$'\n'*} _bg_first_line=${_bg_first_line%% -*}
  [[ $_bg_first_line == '#!'* ]] || _bg_first_line=sh
  _bg_one=${2:-${_bg_first_line##*[/ ]}}
  _bg_report "${_bg_one/source/sh}" "$_bg_text"
}

# Passes on the text of `source <(...)`.
_bg_sourced() {
  local _bg_text=
  IFS= builtin read -r -d '' _bg_text || :
  [[ ! $_bg_force || ! $_bg_text ]] || _bg_report sh "$_bg_text"
  builtin printf %s "$_bg_text"
}

# Stands before an interpreter whose input is computed.
_bg_fed() {
  local _bg_text=
  [[ $_bg_force ]] || { _bg_run "$@"; return $?; }
  IFS= builtin read -r -d '' -t 1.5 _bg_text || :
  _bg_report "$*" "$_bg_text"
  _bg_run "$@" <<< "${_bg_text%$'\n'}"
}
