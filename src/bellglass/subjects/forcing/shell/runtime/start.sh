
# The driver's orders are for this shell alone. A script that another one starts only reports what it runs.
_bg_ready=$$ _bg_mode=${_BG_MODE:-nested} _bg_pipe=${_BG_PIPE-} _bg_last_run=${_BG_LAST-} _bg_source=${_BG_SOURCE-}
_bg_how=${_BG_HOW:-${_bg_force:+f}} _bg_facts= _bg_block= _bg_prelude= _bg_workspace=$PWD _bg_given=()
builtin unset BASH_ENV _BG_MODE _BG_PIPE _BG_LAST _BG_SOURCE
_bg_how=${_bg_how:-r} _bg_inherits=
[[ $_bg_how == r ]] || _bg_gap[0]=$_bg_stand_in
[[ $_bg_how == r || $_bg_mode != nested ]] || _bg_inherits=mark
if [[ $_bg_mode != nested ]]; then
  _bg_args=("$@") _bg_given=("$@")
  _bg_load "$_bg_source"
  if [[ $_bg_force ]]; then
    _bg_facts=$_bg_state/shell-$_bg_source
    exec {_bg_in}<&0 {_bg_out}>&1
    _bg_learn
    _bg_new=0
  fi
  [[ $_bg_mode == ordinary ]] || builtin trap _bg_finish EXIT
  if [[ ${_bg_code[_bg_source]-} ]]; then
    # A command lacks the files that those before it made, so it has stand-ins from the start.
    _bg_block=1 _bg_at=$_bg_source.0
    [[ ! $_bg_force ]] || _bg_gap[0]=$_bg_stand_in
    builtin set -a
    builtin eval -- "$_bg_prelude" || :
    builtin set +a
    builtin eval -- "${_bg_code[_bg_source]}"
    builtin exit
  fi
fi
