# The C libraries that the runtime uses, as targets such as fhc::pcre2. They are static, so that a generated program
# needs none of them where it runs, and fhc links the copies that lie beside the runtime. Where a system has only the
# shared library, programs need that.

function(fhc_find_archive name library header)
  string(TOUPPER FHC_${name} prefix)
  find_library(${prefix}_LIBRARY NAMES lib${library}.a ${library} REQUIRED)
  find_path(${prefix}_INCLUDE ${header} REQUIRED)
  add_library(fhc::${name} UNKNOWN IMPORTED)
  set_target_properties(fhc::${name} PROPERTIES
    IMPORTED_LOCATION ${${prefix}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${prefix}_INCLUDE})
  if(${prefix}_LIBRARY MATCHES "\\.a$")
    configure_file(${${prefix}_LIBRARY} ${FHC_RUNTIME_DIR}/lib${library}.a COPYONLY)
  endif()
  set(FHC_ARCHIVES ${FHC_ARCHIVES} lib${library}.a PARENT_SCOPE)
endfunction()

fhc_find_archive(pcre2 pcre2-8 pcre2.h)
fhc_find_archive(utf8proc utf8proc utf8proc.h)
fhc_find_archive(zstd zstd zstd.h)
fhc_find_archive(lz4 lz4 lz4.h)
fhc_find_archive(xxhash xxhash xxhash.h)
fhc_find_archive(jpeg jpeg jpeglib.h)
# Debian keeps this header apart, since it differs between processors.
find_path(FHC_jpeg_CONFIGURATION jconfig.h REQUIRED)
target_include_directories(fhc::jpeg INTERFACE ${FHC_jpeg_CONFIGURATION})
fhc_find_archive(png png16 png.h)
fhc_find_archive(zlib z zlib.h)
