#include "runtime/data/picture_folder.h"

#include "runtime/data/csv_numbers.h"
#include "runtime/support/excerpt.h"
#include "runtime/support/text_file.h"

#include <algorithm>

namespace fh::training {
namespace fs = std::filesystem;
namespace {

/// A link that leads back to a folder above it would otherwise be followed without end.
constexpr int max_folder_depth = 16;

/// macOS leaves the second kind in the archives that it makes.
bool is_hidden(const fs::path& path) {
  return path.filename().native().starts_with('.') || path.filename() == "__MACOSX";
}

} // namespace

std::vector<std::string> classes_in(const fs::path& folder) {
  std::vector<std::string> classes;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.is_directory() || is_hidden(entry)) continue;
    const std::string& name = classes.emplace_back(entry.path().filename());
    if (io::as_utf8(name) != name || std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
      throw std::runtime_error(folder.string() + ": the name of the class " + io::excerpt(io::as_utf8(name)) +
                               " is not one line of UTF-8");
  }
  if (classes.size() < 2)
    throw std::runtime_error(folder.string() + " must have a subfolder for each of two or more classes");
  std::ranges::sort(classes);
  return classes;
}

PictureFiles files_under(const fs::path& folder) {
  if (!fs::is_directory(folder))
    throw std::runtime_error(folder.string() + " is not a folder, but the model takes a folder of pictures");
  PictureFiles files;
  for (fs::recursive_directory_iterator at(folder, fs::directory_options::follow_directory_symlink), end;
       at != end; ++at) {
    if (at.depth() > max_folder_depth)
      throw std::runtime_error(at->path().string() + " lies over " + std::to_string(max_folder_depth) +
                               " folders deep");
    if (is_hidden(*at)) {
      at.disable_recursion_pending();
    } else if (!at->is_directory()) {
      const std::string ending = io::lower_case(at->path().extension().native());
      const bool is_picture = ending == ".jpg" || ending == ".jpeg" || ending == ".png";
      (is_picture ? files.pictures : files.others).push_back(at->path().lexically_relative(folder));
    }
  }
  std::ranges::sort(files.pictures);
  std::ranges::sort(files.others);
  return files;
}

} // namespace fh::training
