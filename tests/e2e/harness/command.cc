#include "tests/e2e/harness/command.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "tests/e2e/harness/wait.h"

namespace lockstep::e2e {
namespace {

namespace fs = std::filesystem;

std::vector<char*> Pointers(Args& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

const std::string& Output::Checked() const {
  if (exit_code != 0) throw Failure((std::ostringstream() << "a command failed: " << *this).str());
  return out;
}

Json Output::AsJson() const {
  absl::StatusOr<Json> parsed = ParseJson(Checked());
  if (!parsed.ok()) throw Failure("a command printed no JSON: " + out);
  return *std::move(parsed);
}

std::ostream& operator<<(std::ostream& stream, const Output& output) {
  return stream << "exit code " << output.exit_code << "\n" << output.out << output.err;
}

Child::Child(const Args& command, const CommandOptions& options)
    : name_(command.front()), files_(NewFolder()) {
  StringMap env = options.env;
  env.emplace("PATH", absl::StrCat(Binaries().string(), ":",
                                   fs::absolute(".tools/env/bin").string(), ":/usr/bin:/bin"));
  env.emplace("HOME", (Workspace() / "home").string());
  Args variables;
  for (const auto& [name, value] : env) variables.push_back(absl::StrCat(name, "=", value));
  // SIGTERM, so that a sandbox's supervisor still removes its data.
  Args arguments = {"setpriv", "--pdeathsig", "TERM"};
  arguments.insert(arguments.end(), command.begin(), command.end());

  const std::string in = WriteFile(files_ / "in", options.input);
  const std::string out = WriteFile(files_ / "out", "");
  const std::string err = WriteFile(files_ / "err", "");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, in.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, out.c_str(), O_WRONLY | O_APPEND, 0);
  posix_spawn_file_actions_addopen(&actions, 2, err.c_str(), O_WRONLY | O_APPEND, 0);
  // A shell starts background jobs with SIGINT ignored, and their children would inherit that.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&pid_, "setpriv", &actions, &attributes,
                                 Pointers(arguments).data(), Pointers(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Failure("cannot run setpriv: install util-linux");
}

Child::~Child() {
  if (!Running()) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::Signal(int signal) {
  if (Running()) kill(pid_, signal);
}

bool Child::Running() {
  int status = 0;
  if (exit_code_ < 0 && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return exit_code_ < 0;
}

Output Child::Peek() const {
  return {exit_code_, ReadText(files_ / "out"), ReadText(files_ / "err")};
}

Output Child::Wait(absl::Duration patience) {
  Eventually(name_ + " ends", [&] { return !Running(); }, patience);
  return Peek();
}

Output RunCommand(const Args& command, const CommandOptions& options) {
  return Child(command, options).Wait();
}

fs::path Binaries() {
  if (const char* setting = std::getenv("LOCKSTEP_E2E_BINARIES")) return setting;
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "bin";
}

const fs::path& Workspace() {
  static const fs::path workspace = [] {
    std::string path = fs::temp_directory_path() / "lockstep-e2e-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) throw Failure("cannot create " + path);
    fs::create_directory(fs::path(path) / "home");
    return path;
  }();
  return workspace;
}

fs::path NewFolder() {
  fs::path folder = Workspace() / "files" / RandomSuffix();
  fs::create_directories(folder);
  return folder;
}

std::string WriteFile(const fs::path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush)) {
    throw Failure("cannot write " + path.string());
  }
  return path;
}

std::string ReadText(const fs::path& path, size_t offset) {
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace lockstep::e2e
