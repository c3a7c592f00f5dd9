#include "lib/base/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/base/time.h"

namespace lockstep {
namespace {

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> Environment(StringMap variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    variables.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

absl::StatusOr<pid_t> Spawn(std::vector<std::string> arguments,
                            std::vector<std::string> environment, bool interactive, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!interactive) posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  // Servers block signals in most threads, and the program must not inherit that.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0].c_str(), &actions, &attributes,
                                 Pointers(arguments).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start it");
  return child;
}

absl::StatusOr<std::string> ReadToEnd(int pipe, const Subprocess& limits) {
  const absl::Time deadline = MonotonicClock().TimeNow() + limits.time_limit;
  std::string output;
  std::array<char, 4096> buffer{};
  while (output.size() <= limits.max_output_bytes) {
    const int64_t left = absl::ToInt64Milliseconds(deadline - MonotonicClock().TimeNow());
    if (left <= 0) return absl::DeadlineExceededError("it did not finish");
    pollfd readable{.fd = pipe, .events = POLLIN};
    if (poll(&readable, 1, static_cast<int>(left)) <= 0) continue;
    const ssize_t count = read(pipe, buffer.data(), buffer.size());
    if (count == 0) return output;
    if (count > 0) output.append(buffer.data(), count);
  }
  return absl::OutOfRangeError(
      absl::StrCat("it printed more than ", limits.max_output_bytes >> 20, " MiB"));
}

}  // namespace

absl::StatusOr<std::string> OutputOf(Subprocess subprocess) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "pipe");
  const absl::Cleanup close_pipe = [&] { close(ends[0]); };
  const absl::StatusOr<pid_t> child =
      Spawn(std::move(subprocess.arguments), Environment(std::move(subprocess.environment)),
            subprocess.interactive, ends[1]);
  close(ends[1]);
  RETURN_IF_ERROR(child.status());
  absl::StatusOr<std::string> output = ReadToEnd(ends[0], subprocess);
  if (!output.ok()) kill(*child, SIGKILL);
  int status = 0;
  while (waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!output.ok() || status == 0) return output;
  return absl::UnknownError(WIFEXITED(status)
                                ? absl::StrCat("it exited with ", WEXITSTATUS(status))
                                : absl::StrCat("it died of signal ", WTERMSIG(status)));
}

}  // namespace lockstep
