#compdef kerntune
_kerntune() {
  local -a lines asked
  asked=("${(@)words[2,CURRENT]}")
  # In --option=value, only the value is completed.
  if [[ $asked[-1] == --*=* ]]; then
    asked[-1]=("${asked[-1]%%=*}" "${asked[-1]#*=}")
    compset -P 1 '*='
  fi
  lines=(${(f)"$(${~words[1]} __complete "${(@)asked}" 2>/dev/null)"})
  if [[ $lines[1] == :files ]]; then
    _files
  else
    lines=("${(@)lines/$'\t'/:}")
    _describe kerntune lines
  fi
}
# It is either loaded from $fpath, as the body of this function, or sourced.
if [[ $funcstack[1] == _kerntune ]]; then _kerntune; else compdef _kerntune kerntune; fi
