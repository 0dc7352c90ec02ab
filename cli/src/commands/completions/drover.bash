# shellcheck shell=bash
# bash replaces only what follows the last = or : of a word, which it gives as $2.
_drover() {
  mapfile -t COMPREPLY < <(drover complete --replacing="$2" -- "${COMP_LINE:0:COMP_POINT}" 2>/dev/null | cut -f1)
  if [[ ${COMPREPLY[0]-} == *[=:] ]]; then compopt -o nospace; fi
}
complete -o bashdefault -o default -F _drover drover
