// The rules that hold once the faults have ended.

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "tests/e2e/faults_fixture/checker.h"

namespace lockstep::e2e {
namespace {

constexpr std::array kOurKinds = {"AMQPServer", "AMQPUser", "ConfiguredDaemonSet", "ManifestSet"};
// The current version of a config, and the old ones that are kept by default.
constexpr int kMostVersionsOnANode = 2;
constexpr int kMostVersionsInAManifestSet = 3;

const std::string& MarkOf(const Json& object, const char* mark) {
  return StringAt(object, "metadata", "annotations", mark);
}

std::string Decoded(const std::string& base64) {
  std::string bytes;
  absl::Base64Unescape(base64, &bytes);
  return bytes;
}

bool HasPassword(const Json& broker_user, const std::string& password) {
  const std::string hash = Decoded(StringAt(broker_user, "password_hash"));
  const std::string salt = hash.substr(0, 4);
  return hash == salt + Sha256(salt + password);
}

void CheckReady(const std::string& ns, Objects& objects, Violations& found) {
  for (const char* kind : kOurKinds) {
    for (const Json& object : objects[kind]) {
      const bool rotated =
          kind != std::string_view("AMQPUser") ||
          MarkOf(object, marks::kRotate) == StringAt(object, "status", "rotatedFor");
      if (IsReady(object) && rotated && At(object, "status", "retiring").empty() &&
          At(object, "status", "observedGeneration") == At(object, "metadata", "generation")) {
        continue;
      }
      found.push_back({kNotConverged, ns,
                       absl::StrCat(kind, " ", NameOf(object), DumpJson(At(object, "status")))});
    }
  }
  // The Job that drained a cordoned node stays until the uncordon.
  const bool is_drained = std::ranges::any_of(objects["Pod"], IsDrained);
  for (const Json& pod : objects["Pod"]) {
    if (is_drained && StringAt(pod, "status", "phase") == "Succeeded") continue;
    if (!IsReady(pod)) found.push_back({kNotConverged, ns, "Pod " + NameOf(pod)});
  }
}

void CheckSecrets(const std::string& ns, Objects& objects, Violations& found) {
  std::map<std::string, Json> owners;
  for (const char* kind : kOurKinds) {
    for (const Json& object : objects[kind]) owners[kind + ("/" + NameOf(object))] = object;
  }
  std::set<std::string> nodes;
  for (const Json& pod : objects["Pod"]) nodes.insert(MarkOf(pod, marks::kNode));

  std::map<std::array<std::string, 3>, int> versions;
  for (const Json& secret : objects["Secret"]) {
    const std::string& owner = MarkOf(secret, marks::kOwner);
    const std::string& node = MarkOf(secret, marks::kNode);
    if (owner.empty()) continue;
    bool wanted = owners.contains(owner) && (node.empty() || nodes.contains(node));
    if (wanted && owner.starts_with("AMQPUser/")) {
      wanted = NameOf(secret) == StringAt(owners[owner], "status", "secretName") ||
               NameOf(secret) == StringAt(owners[owner], "spec", "copyToSecret");
    } else if (const std::string& of = MarkOf(secret, marks::kVersionOf); wanted && !of.empty()) {
      wanted = ++versions[{owner, node, of}] <=
               (node.empty() ? kMostVersionsInAManifestSet : kMostVersionsOnANode);
    }
    if (!wanted) found.push_back({kLeakedSecret, ns, NameOf(secret)});
  }
}

// Takes the users that the namespace accounts for out of `users`.
void CheckUsers(const std::string& ns, Objects& objects, std::map<std::string, Json>& users,
                Violations& found) {
  for (const Json& user : objects["AMQPUser"]) {
    const auto on_broker = users.extract(StringAt(user, "status", "username"));
    const bool works =
        on_broker && std::ranges::any_of(objects["Secret"], [&](const Json& secret) {
          return NameOf(secret) == StringAt(user, "status", "secretName") &&
                 HasPassword(on_broker.mapped(), Decoded(StringAt(secret, "data", "password")));
        });
    if (!works) found.push_back({kNotConverged, ns, "the credential of " + NameOf(user)});
  }
}

double BrokerWrites() {
  const auto count = [](std::string_view labels) {
    return Sandbox::Get().Metric("amqp", "lockstep_broker_requests_total", labels);
  };
  return count(R"(method="PUT")") + count(R"(method="POST")") + count(R"(method="DELETE")");
}

}  // namespace

bool IsDrained(const Json& pod) {
  return At(pod, "metadata", "labels").contains("lockstep.dev/drained");
}

std::map<std::string, Objects> Survey(const std::string& prefix) {
  std::vector<std::string> kinds(kOurKinds.begin(), kOurKinds.end());
  kinds.insert(kinds.end(), {"Pod", "Secret"});
  std::map<std::string, Objects> survey;
  for (const std::string& kind : kinds) {
    for (Json& object : Cluster("").List(kind)) {
      const std::string ns = StringAt(object, "metadata", "namespace");
      if (ns.starts_with(prefix)) survey[ns][kind].push_back(std::move(object));
    }
  }
  return survey;
}

Violations Unsettled(const std::map<std::string, Objects>& survey,
                     const std::vector<Broker>& brokers) {
  std::map<std::string, Json> users;
  for (const Broker& broker : brokers) {
    for (const Json& user : broker.Get("users")) users[StringAt(user, "name")] = user;
    users.erase(broker.username);
  }
  users.erase(kForeign);

  Violations found;
  for (auto [ns, objects] : survey) {
    CheckReady(ns, objects, found);
    CheckSecrets(ns, objects, found);
    CheckUsers(ns, objects, users, found);
  }
  for (const auto& [name, user] : users) {
    Violation& leak = found.emplace_back(Violation{kLeakedUser, "", name});
    for (const auto& [ns, objects] : survey) {
      if (absl::StrContains(name, ns)) leak.name_space = ns;
    }
  }
  return found;
}

Violations WritesDuring(absl::Duration period) {
  const Mark mark;
  const double before = BrokerWrites();
  absl::SleepFor(period);
  Violations found;
  for (const Write& write : mark.GatewayWrites()) {
    found.push_back({kWriteAtRest, write.name_space, ::testing::PrintToString(write)});
  }
  if (BrokerWrites() != before) found.push_back({kWriteAtRest, "", "to a broker"});
  return found;
}

}  // namespace lockstep::e2e
