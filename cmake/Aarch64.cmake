# The target fhc_aarch64: this project again, under a cross compiler, for the runtime that `--target aarch64` links.
# Libraries need only its C part. Programs need the rest, and so the C++ compiler and arm64's archives.

find_program(FHC_AARCH64_CC aarch64-linux-gnu-gcc)
find_program(FHC_AARCH64_CXX aarch64-linux-gnu-g++)
set(FHC_AARCH64 AUTO CACHE STRING "Build the runtime for AArch64: ON, OFF, or AUTO for where its compiler is found")
set(FHC_AARCH64_ROOT / CACHE PATH "Where Debian's arm64 packages are installed or unpacked")
set(FHC_AARCH64_CXX_FLAGS "-O2 -DNDEBUG" CACHE STRING "For the C++ part of the runtime for AArch64")

if(FHC_AARCH64 STREQUAL AUTO)
  set(FHC_AARCH64 ${FHC_AARCH64_CC})
endif()
if(NOT FHC_AARCH64 OR CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(FHC_AARCH64 OFF)
  add_custom_target(fhc_aarch64)
  return()
endif()

block(PROPAGATE FHC_AARCH64_PART)
  set(FHC_AARCH64_PART whole)
  foreach(need ${FHC_ARCHIVES})
    if(NOT FHC_AARCH64_CXX OR NOT EXISTS ${FHC_AARCH64_ROOT}/usr/lib/aarch64-linux-gnu/${need})
      set(FHC_AARCH64_PART c)
    endif()
  endforeach()
  if(FHC_AARCH64_PART STREQUAL c)
    message(STATUS "The runtime for AArch64 will serve libraries only; docs/install.md tells what programs need")
    set(arguments -DFHC_C_RUNTIME_ONLY=ON)
  else()
    set(arguments -DCMAKE_PREFIX_PATH=${FHC_AARCH64_ROOT}/usr -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON
      -DCLI11_DIR=${CLI11_DIR} -Dnlohmann_json_DIR=${nlohmann_json_DIR} -DFHC_TOML_INCLUDE_DIR=${FHC_TOML_INCLUDE_DIR}
      -DFHC_BOOST_INCLUDE_DIR=${FHC_BOOST_INCLUDE_DIR} -DFHC_PROTOZERO_INCLUDE_DIR=${FHC_PROTOZERO_INCLUDE_DIR}
      "-DCMAKE_CXX_FLAGS_RELEASE=${FHC_AARCH64_CXX_FLAGS}")
  endif()
  # Clang needs only the headers, the libraries and the linker of GCC's toolchain.
  if(CMAKE_C_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    list(APPEND arguments -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
  endif()

  include(ExternalProject)
  ExternalProject_Add(fhc_aarch64
    SOURCE_DIR ${PROJECT_SOURCE_DIR}
    PREFIX aarch64
    BINARY_DIR aarch64/${FHC_AARCH64_PART}
    CMAKE_ARGS --toolchain ${CMAKE_CURRENT_LIST_DIR}/aarch64-linux-gnu.cmake --log-level=WARNING --no-warn-unused-cli
      -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DFHC_WERROR=${FHC_WERROR} -DFHC_BUILD_COMPILER=OFF -DFHC_BUILD_TESTS=OFF
      -DFHC_RUNTIME_DIR=${PROJECT_BINARY_DIR}/lib/fhc/aarch64-linux-gnu ${arguments}
      # Empty flags keep the host's $CFLAGS, $CXXFLAGS and $LDFLAGS out of the cross build.
      -DCMAKE_C_FLAGS= -DCMAKE_CXX_FLAGS= -DCMAKE_EXE_LINKER_FLAGS=
    BUILD_ALWAYS ON
    INSTALL_COMMAND "")
endblock()
