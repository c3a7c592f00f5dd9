// Running programs, and files for them to read.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"
#include "tests/e2e/harness/wait.h"

namespace lockstep::e2e {

using Args = std::vector<std::string>;

struct Output {
  // 128 plus the signal, for a program that was killed.
  int exit_code = 0;
  std::string out;
  std::string err;

  // Both throw unless the program succeeded.
  const std::string& Checked() const;
  Json AsJson() const;
};
std::ostream& operator<<(std::ostream& stream, const Output& output);

struct CommandOptions {
  std::string input;
  // The whole environment, apart from a PATH with the project's programs and tools, and a HOME
  // that is empty.
  StringMap env;
};

// A program in the background. It is killed when this object, or the test program, ends.
class Child {
 public:
  explicit Child(const Args& command, const CommandOptions& options = {});
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  void Signal(int signal);
  bool Running();
  // What it has printed so far.
  Output Peek() const;
  // Throws if patience runs out.
  Output Wait(absl::Duration patience = Patience());

 private:
  const std::string name_;
  const std::filesystem::path files_;
  pid_t pid_ = 0;
  int exit_code_ = -1;
};

// A program that fails is not an error: look at the result.
Output RunCommand(const Args& command, const CommandOptions& options = {});

// Where Lockstep's programs are: LOCKSTEP_E2E_BINARIES, or else this build's bin folder.
std::filesystem::path Binaries();

// This test program's folder. It is removed at the end, unless a test failed.
const std::filesystem::path& Workspace();
std::filesystem::path NewFolder();
// Returns `path`, having created its folder.
std::string WriteFile(const std::filesystem::path& path, std::string_view content);
// From byte `offset` on. A missing file is empty.
std::string ReadText(const std::filesystem::path& path, size_t offset = 0);

}  // namespace lockstep::e2e
