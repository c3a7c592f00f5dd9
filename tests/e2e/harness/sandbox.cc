#include "tests/e2e/harness/sandbox.h"

#include <unistd.h>

#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/e2e/harness/socket.h"
#include "tests/e2e/harness/wait.h"

namespace lockstep::e2e {
namespace {

std::unique_ptr<Sandbox> instance;

}  // namespace

Sandbox& Sandbox::Get() {
  if (instance == nullptr) instance.reset(new Sandbox);
  return *instance;
}

void Sandbox::Shutdown() {
  if (instance != nullptr && instance->supervisor_ != nullptr) {
    instance->supervisor_->Signal(SIGTERM);
    instance->supervisor_->Wait();
  }
  instance.reset();
}

Sandbox::Sandbox() {
  const char* attached = std::getenv("LOCKSTEP_SANDBOX");
  const std::filesystem::path folder = attached == nullptr ? Workspace() / "sandbox" : attached;
  const std::filesystem::path state = folder / "sandbox.json";
  if (attached == nullptr) {
    supervisor_ = std::make_unique<Child>(
        Args{"deploy/local/run", "sandbox", "--dir=" + folder.string(), "serve",
             "--binaries=" + Binaries().string(), absl::StrCat("--owner=", getpid())});
    Eventually("the sandbox starts", [&] { return exists(state) || !supervisor_->Running(); });
    if (!supervisor_->Running()) {
      throw Failure("no sandbox; tests must run in the project's root: " + supervisor_->Peek().err);
    }
  }
  if (!exists(state)) throw Failure("LOCKSTEP_SANDBOX: no sandbox is up in " + folder.string());
  control_socket_ = StringAt(Json::parse(ReadText(state)), "control_socket");
}

Json Sandbox::Command(const std::string& command, Json arguments) {
  arguments["command"] = command;
  const Socket socket = Socket::ToPath(control_socket_);
  socket.Send(DumpJson(arguments) + "\n");
  std::string line;
  while (!line.ends_with('\n')) {
    const std::string more = socket.Receive();
    if (more.empty()) throw Failure("the sandbox is down");
    line += more;
  }
  Json reply = Json::parse(line);
  if (reply.contains("error")) throw Failure("sandbox: " + StringAt(reply, "error"));
  return reply;
}

void Sandbox::Ensure(const std::vector<std::string>& names) {
  Command("ensure", {{"names", names}});
}

void Sandbox::Start(const std::string& name, const Args& flags) {
  Command("start", {{"name", name}, {"flags", flags}});
}

void Sandbox::Restart(const std::string& name, const Args& flags) {
  Stop(name);
  Start(name, flags);
}

int Sandbox::Stop(const std::string& name) {
  const Json state = Command("stop", {{"name", name}});
  return static_cast<int>(IntAt(state, "processes", name, "exit_code").value_or(0));
}

void Sandbox::Kill(const std::string& name) { Command("kill", {{"name", name}}); }
void Sandbox::Freeze(const std::string& name) { Command("freeze", {{"name", name}}); }
void Sandbox::Thaw(const std::string& name) { Command("thaw", {{"name", name}}); }
void Sandbox::WipeBroker(const std::string& name) { Command("wipe", {{"name", name}}); }
void Sandbox::WipeKubernetes() { Command("wipe", {{"name", "etcd"}}); }
void Sandbox::RenewBrokerCa(const std::string& name) { Command("renew-ca", {{"name", name}}); }

Broker Sandbox::AddBroker(const std::string& name, const BrokerOptions& options) {
  Command("add-broker", {{"name", name},
                         {"version", options.version},
                         {"path_prefix", options.path_prefix},
                         {"tls_names", options.tls_names}});
  return GetBroker(name);
}

std::vector<Broker> Sandbox::AddBrokerCluster(const std::string& name) {
  Command("add-broker-cluster", {{"name", name}});
  return {GetBroker(name + "-1"), GetBroker(name + "-2"), GetBroker(name + "-3")};
}

Broker Sandbox::GetBroker(const std::string& name) { return Broker(Process(name)); }

Json Sandbox::State() { return Command("status", Json::object()); }

Json Sandbox::Process(const std::string& name) {
  Json process = At(State(), "processes", name);
  if (process.is_null()) throw Failure("the sandbox has no process " + name);
  return process;
}

std::string Sandbox::Address(const std::string& name) { return StringAt(Process(name), "address"); }

std::string Sandbox::Log(const std::string& name) {
  return ReadText(StringAt(Process(name), "log"));
}

std::string Sandbox::Metrics(const std::string& name) {
  const absl::StatusOr<http::Response> response =
      http::Client().Send({}, {.url = StringAt(Process(name), "metrics_url") + "/metrics"});
  if (!response.ok()) throw Failure(name + "'s metrics: " + response.status().ToString());
  return response->body;
}

double Sandbox::Metric(const std::string& name, std::string_view metric, std::string_view labels) {
  double sum = 0;
  for (const std::string_view line : absl::StrSplit(Metrics(name), '\n')) {
    if (line.substr(0, line.find_first_of("{ ")) == metric && absl::StrContains(line, labels)) {
      sum += std::stod(std::string(line.substr(line.rfind(' '))));
    }
  }
  return sum;
}

}  // namespace lockstep::e2e
