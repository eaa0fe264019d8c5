# All that building and using fhc needs, for systems other than Debian 12. See docs/install.md.
name: fhc
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - mlir 22.1.*
  - llvmdev 22.1.*
  - cli11
  - libboost-headers
  - libcurl
  - openssl
  - nlohmann_json
  - tomlplusplus
  - pcre2-static
  - libutf8proc
  - zstd-static
  - lz4-c
  - lz4-c-static
  - xxhash
  - protozero
  - libjpeg-turbo
  - libpng
  - zlib
  - libsndfile
