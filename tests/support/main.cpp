#define CATCH_CONFIG_RUNNER
#include "tests/support/catch.h"
#include "tests/support/files.h"

// Catch2 handles what a test throws.
int main(int argc, char** argv) { // NOLINT(bugprone-exception-escape)
  constexpr int skipped_status = 77;
  if (Catch::Session().run(argc, argv) != 0) return 1;
  return fh::test::anything_skipped() ? skipped_status : 0;
}
