// A folder with a subfolder of pictures for each class. Names that begin with a dot are not seen.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fh::training {

/// Gives the names of the subfolders, sorted. Throws unless there are at least two.
std::vector<std::string> classes_in(const std::filesystem::path& folder);

struct PictureFiles {
  std::vector<std::filesystem::path> pictures; ///< They are sorted, and relative to the folder.
  std::vector<std::filesystem::path> others;   ///< Their names do not end as a JPEG's or a PNG's do.
};

/// Lists the files at any depth.
PictureFiles files_under(const std::filesystem::path& folder);

} // namespace fh::training
