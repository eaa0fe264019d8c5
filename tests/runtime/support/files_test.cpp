#include "runtime/support/atomic_file.h"
#include "runtime/support/descriptor.h"
#include "runtime/support/nearest.h"
#include "runtime/support/text_file.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <csignal>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {
std::function<void(int file)> on_sync;
}

/// Stands in for libc's, since nothing else shows what would survive a power cut.
extern "C" int fsync(int fd) {
  if (on_sync) on_sync(fd);
  return static_cast<int>(syscall(SYS_fsync, fd));
}

namespace fh::io {
namespace {

namespace fs = std::filesystem;
using test::contains;
using test::TemporaryDirectory;

auto file_count(const TemporaryDirectory& folder) {
  return std::distance(fs::directory_iterator(folder.path()), fs::directory_iterator());
}

/// Makes writes past `bytes` fail, as they do on a full disk.
class FileSizeLimit {
public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    signal(SIGXFSZ, handler_);
  }

private:
  sighandler_t handler_;
  rlimit before_{};
};

TEST_CASE("a mapped file shows its bytes, also after eviction") {
  const TemporaryDirectory folder;
  const MappedFile file(folder.write("a", "hello"));
  CHECK(as_text(file.bytes()) == "hello");
  file.evict(file.bytes());
  CHECK(as_text(file.bytes()) == "hello");

  const std::string elsewhere(1 << 20, 'x');
  file.evict(as_bytes(elsewhere));
  CHECK(elsewhere.find_first_not_of('x') == std::string::npos);
  CHECK(MappedFile(folder.write("empty", "")).bytes().empty());
}

TEST_CASE("a file that cannot be read is named, with the reason") {
  const TemporaryDirectory folder;
  CHECK_THROWS_WITH(MappedFile(folder.path() / "absent"), contains("absent: No such file"));
  CHECK_THROWS_WITH(MappedFile(folder.path()), contains("Is a directory"));
  CHECK_THROWS_WITH(read_file(folder.path() / "absent"), contains("absent: No such file"));
  CHECK_THROWS_WITH(read_file(folder.path()), contains("Is a directory"));
  fs::resize_file(folder.write("huge", ""), (1 << 30) + 1);
  CHECK_THROWS_WITH(read_file(folder.path() / "huge"), contains("over the limit of 1 GiB"));
}

TEST_CASE("text is decoded as editors save it") {
  using namespace std::string_view_literals;
  CHECK(decode_text("\xEF\xBB\xBFé", "f") == "é");
  CHECK(decode_text("\xFF\xFEx\0\xE9\0\x6A\x6B\x3D\xD8\x00\xDE"sv, "f") == "xé歪😀");
  CHECK(decode_text("\xFE\xFF\0x"sv, "f") == "x");
  CHECK_THROWS_WITH(decode_text("\xFF\xFE\x3D\xD8", "f"), "f is not valid UTF-16");
}

TEST_CASE("a file is synced before it gets its name, and its folder afterwards") {
  const TemporaryDirectory folder;
  const fs::path path = fs::canonical(folder.path()) / "new" / "a";
  std::vector<std::pair<std::string, bool>> synced;
  on_sync = [&](int file) {
    const fs::path link = "/proc/self/fd/" + std::to_string(file);
    synced.emplace_back(fs::is_directory(link) ? fs::read_symlink(link).string() : "file", fs::exists(path));
  };
  create_folders(path.parent_path());
  write_file(path, "contents");
  on_sync = nullptr;
  const decltype(synced) wanted{
      {fs::canonical(folder.path()), false}, {"file", false}, {path.parent_path(), true}};
  CHECK(synced == wanted);
}

TEST_CASE("an atomic file replaces the old one only when committed") {
  const TemporaryDirectory folder;
  const fs::path path = folder.write("a", "old");
  fs::permissions(path, fs::perms::owner_all);
  {
    AtomicFile abandoned(path);
    abandoned.append("new");
  }
  CHECK(read_file(path) == "old");

  AtomicFile file(path);
  file.write_at(4, as_bytes("!"));
  file.append("new");
  CHECK(read_file(path) == "old");
  file.commit();
  CHECK(read_file(path) == std::string("new\0!", 5));
  CHECK(fs::status(path).permissions() == fs::perms::owner_all);
  CHECK(file_count(folder) == 1);
}

TEST_CASE("a failed write is reported and loses nothing") {
  const TemporaryDirectory folder;
  const fs::path path = folder.write("a", "old");
  const auto write_too_much = [&] {
    const FileSizeLimit limit(10);
    write_file(path, std::string(100, 'x'));
  };
  CHECK_THROWS_WITH(write_too_much(), contains("cannot write " + path.string() + ": File too large"));
  CHECK(read_file(path) == "old");
  CHECK(file_count(folder) == 1);
  CHECK_THROWS_WITH(write_file(folder.path() / "no/b", "x"), contains("no/b: No such file"));
  CHECK_THROWS_WITH(write_file(folder.path(), "x"), contains("Is a directory"));
}

TEST_CASE("writing goes through a link and into a pipe") {
  const TemporaryDirectory folder;
  fs::create_symlink(folder.write("real", "old"), folder.path() / "link");
  write_file(folder.path() / "link", "new");
  CHECK(fs::is_symlink(folder.path() / "link"));
  CHECK(read_file(folder.path() / "real") == "new");
  fs::create_symlink("absent", folder.path() / "dangling");
  write_file(folder.path() / "dangling", "new");
  CHECK(read_file(folder.path() / "absent") == "new");

  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const Descriptor reader(ends[0]);
  write_file("/dev/fd/" + std::to_string(ends[1]), "piped");
  close(ends[1]);
  std::string received(8, '\0');
  received.resize(read(reader.get(), received.data(), received.size()));
  CHECK(received == "piped");
}

TEST_CASE("the nearest names come first") {
  const std::vector<std::string> names{"lm_head.weight", "transformer.model.norm.weight", "norm.bias",
                                       "next"};
  CHECK(nearest_names("norm.weight", names, 1) == std::vector<std::string>{"transformer.model.norm.weight"});
  CHECK(nearest_names("NXT", names, 2) == std::vector<std::string>{"next", "norm.bias"});
  CHECK(suggest("a", std::vector<std::string>{"abc", "ab"}) == "; the nearest names are 'ab' and 'abc'");
  CHECK(suggest("a", {}).empty());
}

} // namespace
} // namespace fh::io
