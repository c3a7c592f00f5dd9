#include "lib/kube/exec_plugin.h"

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

namespace lockstep::kube {
namespace {

constexpr size_t kMaxOutputBytes = 1 << 20;
// Long enough for a person to log in through a browser.
constexpr absl::Duration kTimeLimit = absl::Minutes(5);

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> Environment(const Json& exec, const Json& info) {
  StringMap variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    variables.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  for (const Json& entry : At(exec, "env")) {
    variables[StringAt(entry, "name")] = StringAt(entry, "value");
  }
  variables["KUBERNETES_EXEC_INFO"] = DumpJson(info);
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
  // Servers block signals in most threads, and the plugin must not inherit that.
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

absl::StatusOr<std::string> ReadToEnd(int pipe) {
  const absl::Time deadline = MonotonicClock().TimeNow() + kTimeLimit;
  std::string output;
  std::array<char, 4096> buffer{};
  while (output.size() <= kMaxOutputBytes) {
    const int64_t left = absl::ToInt64Milliseconds(deadline - MonotonicClock().TimeNow());
    if (left <= 0) return absl::DeadlineExceededError("it did not finish");
    pollfd readable{.fd = pipe, .events = POLLIN};
    if (poll(&readable, 1, static_cast<int>(left)) <= 0) continue;
    const ssize_t count = read(pipe, buffer.data(), buffer.size());
    if (count == 0) return output;
    if (count > 0) output.append(buffer.data(), count);
  }
  return absl::OutOfRangeError("it printed more than 1 MiB");
}

absl::StatusOr<std::string> Run(const Json& exec, const Json& cluster) {
  const std::string& mode = StringAt(exec, "interactiveMode");
  const bool interactive = mode != "Never" && isatty(STDIN_FILENO) != 0;
  if (mode == "Always" && !interactive) return absl::FailedPreconditionError("it needs a terminal");
  Json info = {{"apiVersion", StringAt(exec, "apiVersion")},
               {"kind", "ExecCredential"},
               {"spec", {{"interactive", interactive}}}};
  if (BoolAt(exec, "provideClusterInfo").value_or(false)) info["spec"]["cluster"] = cluster;
  std::vector<std::string> arguments = AsStrings(At(exec, "args"));
  if (arguments.size() != At(exec, "args").size()) {
    return absl::InvalidArgumentError("its args must be text; quote them");
  }
  arguments.insert(arguments.begin(), StringAt(exec, "command"));

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "pipe");
  const absl::Cleanup close_pipe = [&] { close(ends[0]); };
  const absl::StatusOr<pid_t> child =
      Spawn(std::move(arguments), Environment(exec, info), interactive, ends[1]);
  close(ends[1]);
  if (!child.ok()) {
    const std::string& hint = StringAt(exec, "installHint");
    return absl::FailedPreconditionError(
        absl::StrCat(child.status().message(), hint.empty() ? "" : "\n", hint));
  }
  absl::StatusOr<std::string> output = ReadToEnd(ends[0]);
  if (!output.ok()) kill(*child, SIGKILL);
  int status = 0;
  while (waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!output.ok() || status == 0) return output;
  return absl::UnauthenticatedError(WIFEXITED(status)
                                        ? absl::StrCat("it exited with ", WEXITSTATUS(status))
                                        : absl::StrCat("it died of signal ", WTERMSIG(status)));
}

absl::Status ReadAnswer(const Json& exec, const Json& cluster, Credentials& credentials) {
  ASSIGN_OR_RETURN(const std::string output, Run(exec, cluster));
  ASSIGN_OR_RETURN(const Json answer, ParseJson(output));
  const Json& status = At(answer, "status");
  const std::string& token = StringAt(status, "token");
  const std::string& certificate = StringAt(status, "clientCertificateData");
  if (token.empty() && certificate.empty()) {
    return absl::UnauthenticatedError("it gave neither a token nor a certificate");
  }
  credentials.token = Secret(token);
  if (!certificate.empty()) {
    credentials.tls.client_cert_pem = certificate;
    credentials.tls.client_key_pem = Secret(StringAt(status, "clientKeyData"));
  }
  // Without an expiry they last until the server refuses them.
  const std::optional<absl::Time> expiry = ParseTimestamp(StringAt(status, "expirationTimestamp"));
  credentials.lifetime = expiry ? (*expiry - absl::Now()) * 0.9 : absl::InfiniteDuration();
  return absl::OkStatus();
}

}  // namespace

absl::Status RunExecPlugin(const Json& exec, const Json& cluster, Credentials& credentials) {
  return WithContext(ReadAnswer(exec, cluster, credentials),
                     absl::StrCat("credential plugin ", StringAt(exec, "command")));
}

}  // namespace lockstep::kube
