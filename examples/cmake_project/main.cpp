// Prints a score for each number on the command line.
#include <outliers.hpp>

#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int argc, char** argv) {
  std::vector<float> values;
  for (const char* word : std::span(argv + 1, argv + argc)) {
    char* end = nullptr;
    values.push_back(std::strtof(word, &end));
    if (end == word || *end != '\0') {
      std::fprintf(stderr, "score: '%s' is not a number\n", word);
      return 2;
    }
  }

  std::vector<float> scores(values.size());
  outliers::Context context;
  outliers::Status status = context.create();
  if (status) status = context.score(std::ssize(values), values, scores);
  if (!status) {
    std::fprintf(stderr, "score: %s\n", status.message());
    return 1;
  }
  for (const float score : scores) std::printf("%f\n", score);
}
