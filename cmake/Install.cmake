# `cmake --install`, and the Debian packages fhc and fhc-aarch64.

include(CMakePackageConfigHelpers)
write_basic_package_version_file(fhc-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME compiler)
# MLIR lies outside the loader's folders.
set_target_properties(fhc PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS fhc DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/fhc.1 DESTINATION share/man/man1)
install(FILES cmake/package/completion.bash DESTINATION share/bash-completion/completions RENAME fhc)
install(DIRECTORY dsl/fh DESTINATION include)
install(DIRECTORY ${FHC_RUNTIME_DIR} DESTINATION lib/fhc)
install(DIRECTORY models DESTINATION share/fhc)
install(FILES cmake/package/fhc-config.cmake cmake/package/AddModel.cmake ${PROJECT_BINARY_DIR}/fhc-config-version.cmake
        DESTINATION lib/cmake/fhc)
install(DIRECTORY docs examples DESTINATION share/doc/fhc)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/fhc)
install(FILES LICENSE DESTINATION share/doc/fhc RENAME copyright)
# The terms of the libraries whose archives or headers the runtime carries, where the system has them.
foreach(package libpcre2-dev libutf8proc-dev libzstd-dev liblz4-dev libxxhash-dev libcli11-dev libtomlplusplus-dev
                nlohmann-json3-dev libboost1.81-dev libjpeg62-turbo-dev libpng-dev zlib1g-dev libprotozero-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/fhc/licences RENAME ${package} OPTIONAL)
endforeach()

set(CPACK_COMPONENTS_ALL compiler)
if(FHC_AARCH64)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/fhc/aarch64-linux-gnu DESTINATION lib/fhc COMPONENT aarch64 OPTIONAL)
  list(APPEND CPACK_COMPONENTS_ALL aarch64)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The fhc authors" CACHE STRING "The maintainer that the packages name")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)

set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME fhc)
set(CPACK_DEBIAN_COMPILER_DESCRIPTION
  "fhc turns a model written in a small C++ DSL into a native program or library\nthat runs it or trains it.")
set(CPACK_DEBIAN_COMPILER_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps finds libLLVM under two names, and in some runs then leaves it out.
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS "g++ (>= 4:12), binutils, libllvm22")
set(CPACK_DEBIAN_COMPILER_PACKAGE_RECOMMENDS "ca-certificates, cmake (>= 3.25), libsndfile1")
set(CPACK_DEBIAN_COMPILER_PACKAGE_SUGGESTS "fhc-aarch64, libopenmpi-dev")

set(CPACK_DEBIAN_AARCH64_PACKAGE_NAME fhc-aarch64)
set(CPACK_DEBIAN_AARCH64_DESCRIPTION "The runtime that `fhc build --target aarch64` links.")
set(CPACK_DEBIAN_AARCH64_PACKAGE_DEPENDS "fhc (= ${PROJECT_VERSION}), g++-aarch64-linux-gnu")
include(CPack)
