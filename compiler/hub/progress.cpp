#include "compiler/hub/progress.h"

#include <llvm/Support/FormatVariadic.h>

#include <iostream>
#include <unistd.h>

namespace fhc::hub {
namespace {

constexpr const char* erase_line = "\r\033[K";

} // namespace

std::string size_text(uint64_t bytes) {
  for (const auto& [unit, name] : {std::pair(1e9, "GB"), {1e6, "MB"}, {1e3, "kB"}})
    if (const double count = static_cast<double>(bytes) / unit; count >= 1)
      return llvm::formatv("{0:f1} {1}", count, name);
  return std::to_string(bytes) + " bytes";
}

Progress::Progress(const std::string& name, uint64_t done, uint64_t total)
    : first_(done), total_(total), is_terminal_(isatty(STDERR_FILENO) == 1) {
  std::cerr << "fhc: downloading " << name << ", " << size_text(total)
            << (done > 0 ? ", of which " + size_text(done) + " came earlier" : "") << '\n';
}

Progress::~Progress() {
  if (is_terminal_) std::cerr << erase_line;
}

void Progress::show(uint64_t done) {
  const Clock::time_point now = Clock::now();
  if (!is_terminal_ || now < next_ || total_ == 0) return;
  next_ = now + std::chrono::milliseconds(200);
  first_ = std::min(first_, done); // A download may have had to start again.
  const double seconds = std::max(std::chrono::duration<double>(now - start_).count(), 1e-3);
  const auto rate = static_cast<uint64_t>(static_cast<double>(done - first_) / seconds);
  std::cerr << erase_line << "  " << (100 * done / total_) << "%, " << size_text(done) << ", "
            << size_text(rate) << "/s";
}

} // namespace fhc::hub
