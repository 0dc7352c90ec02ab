#compdef drover
_drover() {
  local line value
  local -a whole open
  for line in ${(f)"$(drover complete -- "${words[1,CURRENT-1]} ${(q)PREFIX}" 2>/dev/null)"}; do
    value=${line%%$'\t'*}
    line=${value//:/\\:}${${line#$value}/$'\t'/:}
    if [[ $value == *[=:] ]]; then open+=$line; else whole+=$line; fi
  done
  (( $#whole + $#open )) || { _files; return }
  _describe -V drover whole -- open -S ''
}
# zsh either loads this file as the function's body, or has been told to source it.
if [[ $funcstack[1] == _drover ]]; then _drover "$@"; else compdef _drover drover; fi
