# shellcheck shell=bash
_kerntune() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f1)
  if [ "${COMPREPLY[0]:-}" = :files ]; then
    COMPREPLY=()
    compopt -o default
  fi
}
complete -F _kerntune kerntune
