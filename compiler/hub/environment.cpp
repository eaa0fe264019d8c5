#include "compiler/hub/environment.h"

#include "runtime/support/text_file.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>

namespace fhc::hub {
namespace fs = std::filesystem;
namespace {

/// Gives the value of the first of these variables that is set and not empty.
std::string first_variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names)
    if (const llvm::StringRef value = std::getenv(name); !value.empty()) return value.str();
  return fallback;
}

bool is_switched_on(const char* name) {
  return llvm::is_contained({"1", "ON", "YES", "TRUE"}, llvm::StringRef(std::getenv(name)).upper());
}

fs::path with_home(const std::string& path) {
  llvm::SmallString<128> expanded;
  llvm::sys::fs::expand_tilde(path, expanded);
  return fs::absolute(expanded.str().str());
}

void read_token(Environment& environment, const fs::path& file) {
  std::string text;
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (!text.empty()) break;
    text = first_variable({name});
    environment.token_source = name;
  }
  if (std::error_code absent; text.empty() && fs::is_regular_file(file, absent)) {
    text = fh::io::read_file(file);
    environment.token_source = file;
  }
  environment.token = llvm::StringRef(text).trim();
  // A line break would start another header of the request.
  if (!llvm::all_of(environment.token, llvm::isPrint))
    throw std::runtime_error("the token in " + environment.token_source + " is not one line of ASCII");
}

} // namespace

Environment read_environment() {
  const fs::path home =
      with_home(first_variable({"HF_HOME"}, first_variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  Environment environment;
  environment.endpoint =
      llvm::StringRef(first_variable({"HF_ENDPOINT"}, "https://huggingface.co")).rtrim('/');
  environment.cache = with_home(first_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"));
  environment.certificates = first_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  environment.is_offline = is_switched_on("HF_HUB_OFFLINE") || is_switched_on("TRANSFORMERS_OFFLINE");
  if (int seconds = 0;
      llvm::to_integer(first_variable({"HF_HUB_DOWNLOAD_TIMEOUT"}), seconds, 10) && seconds > 0)
    environment.stall_seconds = seconds;
  if (!environment.is_offline && !is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
    read_token(environment, with_home(first_variable({"HF_TOKEN_PATH"}, home / "token")));
  return environment;
}

} // namespace fhc::hub
