// Runs a target on the files that it is given. Each must be accepted: a seed that is not leads nowhere.
#include "tests/fuzz/target.h"
#include "tests/support/files.h"

#include <iostream>

int main(int argc, char** argv) {
  int status = 0;
  for (int i = 1; i < argc; ++i) {
    try {
      fh::fuzz::exercise(fh::test::read_file(argv[i]));
    } catch (const std::exception& error) {
      std::cerr << argv[i] << ": " << error.what() << '\n';
      status = 1;
    }
  }
  return status;
}
