# FHC_SANITIZE: AddressSanitizer and UBSan in all that is compiled. `./dev sanitize` and `./dev fuzz` use it.

block()
  set(flags -fsanitize=address,undefined -fno-sanitize-recover=all)
  # The assertions check indices into mapped files and arenas, which the sanitizer sees only as wholes.
  add_compile_options(${flags} -O1 -gline-tables-only -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(${flags})

  # With this folder first on the PATH, fhc and the tests compile and link in the same way.
  list(JOIN flags " " words)
  set(names cc c++)
  set(compilers ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER})
  foreach(name compiler IN ZIP_LISTS names compilers)
    file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/compilers/${name}
         CONTENT "#!/bin/sh\nexec ${compiler} --start-no-unused-arguments ${words} --end-no-unused-arguments \"$@\"\n"
         FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endforeach()
endblock()
