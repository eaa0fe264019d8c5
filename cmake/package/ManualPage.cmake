# Writes the manual page from the help text, so that the two cannot differ.
#
#     cmake -DFHC=PROGRAM -DVERSION=X.Y.Z -DPAGE=fhc.1 -P ManualPage.cmake

function(read_help result)
  execute_process(COMMAND ${FHC} ${ARGN} --help OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

function(to_roff result text)
  string(REPLACE "\\" "\\e" text "${text}")
  string(REPLACE " :{" " {" text "${text}")
  # A long list of choices may break after a comma.
  string(REGEX REPLACE ",([a-z])" ",\\\\:\\1" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(REGEX REPLACE "\nUsage: ([^\n]*)" "\n.PP\n.B \\1" text "${text}")
  string(REGEX REPLACE "\n  (fhc [^\n]*)" "\n.br\n\\1" text "${text}")
  # A description follows its option after several spaces, or on a line of its own.
  string(REGEX REPLACE "\n   +" "  " text "${text}")
  string(REGEX REPLACE "\n  (([^ \n]+ )*[^ \n]+)  +" "\n.TP\n\\\\fB\\1\\\\fR\n\\\\&" text "${text}")
  string(REGEX REPLACE "\n\n+" "\n.PP\n" text "${text}")
  string(REGEX REPLACE "\n(\\.PP\n)?$" "" text "${text}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

read_help(overview)
string(REGEX MATCH "^[^\n]*" summary "${overview}")
to_roff(body "${overview}")
set(page ".TH FHC 1 \"\" \"fhc ${VERSION}\"\n.ad l\n.nh\n.SH NAME\nfhc \\- ${summary}\n.SH DESCRIPTION\n${body}\n")
string(REGEX MATCHALL "\n  [a-z]+ " commands "${overview}")
foreach(command ${commands})
  string(STRIP "${command}" command)
  read_help(help ${command})
  to_roff(body "${help}")
  string(TOUPPER ${command} heading)
  string(APPEND page ".SH FHC ${heading}\n${body}\n")
endforeach()
file(WRITE ${PAGE} "${page}.SH SEE ALSO\nThe whole manual is installed in share/doc/fhc, beginning with README.md.\n")
