# shellcheck shell=bash
# Completion for fhc. It reads the help text, so it also serves a program that fhc built:
#
#     complete -o default -F _fhc ./smol
#
# Where it has nothing to offer, bash completes the names of files.
_fhc() {
  local program=${1/#\~/$HOME} word=$2 previous=$3 names
  if ((COMP_CWORD == 1)); then
    names=$("$program" --help 2>/dev/null | sed -nE 's/^  (-.,)?([-a-z]+) .*/\2/p')
  elif [[ $word == -* ]]; then
    names=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -nE 's/^  (-.,)?(--[-a-z0-9]+).*/\2/p')
  elif [[ $previous =~ ^--[-a-z0-9]+$ ]]; then
    names=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -nE "s/^  $previous [^ ]*\{(.*)\}.*/\1/p")
  fi
  mapfile -t COMPREPLY < <(compgen -W "${names//,/ }" -- "$word")
}
complete -o default -F _fhc fhc
